-- Strong classification robustness (Casadio et al., 2022): within epsilon of an image,
-- its label keeps a probability of at least eta.

type Image = Tensor Real [28, 28]
type Label = Index 10

@network
classifier : Image -> Tensor Real [10]

@parameter
epsilon : Real

@parameter
eta : Real

@parameter(infer=True)
n : Nat

@dataset
images : Vector Image n

@dataset
labels : Vector Label n

near : Image -> Image -> Bool
near image x = 0 <= x <= 1 and -epsilon <= x - image <= epsilon

-- In logarithms, since a probability near 0 has no gradient.
@property
confident : Vector Bool n
confident = foreach k . forall x . near (images ! k) x =>
  logSoftmax (classifier x) ! (labels ! k) >= log eta
