-- Standard robustness (Casadio et al., 2022): inputs within epsilon give scores within delta.
-- It needs no labels. A constant network meets it, so train it beside a task loss.

type Image = Tensor Real [28, 28]

@network
classifier : Image -> Tensor Real [10]

@parameter
epsilon : Real

@parameter
delta : Real

@parameter(infer=True)
n : Nat

@dataset
images : Vector Image n

near : Image -> Image -> Bool
near image x = 0 <= x <= 1 and -epsilon <= x - image <= epsilon

@property
steady : Vector Bool n
steady = foreach k . forall x . near (images ! k) x =>
  -delta <= classifier x - classifier (images ! k) <= delta
