-- Monotonicity: raising one feature of a row, by up to `reach`, never lowers the score by more
-- than `slack`. With no rise the two scores tie, so a proof needs a slack above rounding.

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
feature : Index features

@parameter
reach : Real

@parameter
slack : Real

raised : Row -> Real -> Row
raised row rise = foreach i . if i == feature then row ! i + rise else row ! i

@property
monotone : Vector Bool n
monotone = foreach k . forall rise . 0 <= rise <= reach =>
  score (raised (rows ! k) rise) >= score (rows ! k) - slack
