-- A credit score that never punishes a higher income and ignores the applicant's group.

type Applicant = Tensor Real [4]  -- each feature scaled to [0, 1]

income = 0
group = 3

@network
score : Applicant -> Real

valid : Applicant -> Bool
valid x = 0 <= x <= 1

with : Applicant -> Index 4 -> Real -> Applicant
with x feature value = foreach i . if i == feature then value else x ! i

@property
monotone : Bool
monotone = forall x rise . valid x and 0.1 <= rise <= 1 and x ! income + rise <= 1 =>
  score (with x income (x ! income + rise)) >= score x

@property
fair : Bool
fair = forall x . valid x => -0.05 <= score (with x group 1) - score (with x group 0) <= 0.05
