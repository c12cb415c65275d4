-- Individual fairness (Dwork et al., 2012): someone who differs from a row in the protected feature,
-- which lies in [0, 1], and by at most epsilon in each other one, scores within delta of that row.

@parameter(infer=True)
features : Nat
@parameter(infer=True)
n : Nat

type Row = Tensor Real [features]

@network
score : Row -> Real

@dataset
rows : Vector Row n

@parameter
protected : Index features

@parameter
epsilon : Real

@parameter
delta : Real

similar : Row -> Row -> Bool
similar row other = forall i .
  (if i == protected then 0 else row ! i - epsilon) <= other ! i
    <= (if i == protected then 1 else row ! i + epsilon)

@property
fair : Vector Bool n
fair = foreach k . forall other . similar (rows ! k) other =>
  -delta <= score other - score (rows ! k) <= delta
