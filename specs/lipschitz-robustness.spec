-- Lipschitz robustness (Casadio et al., 2022): within epsilon of an image, the scores move
-- at most `lipschitz` times as far as the input, both in the L2 norm.

type Image = Tensor Real [28, 28]

@network
classifier : Image -> Tensor Real [10]

@parameter
epsilon : Real

@parameter
lipschitz : Real

@parameter(infer=True)
n : Nat

@dataset
images : Vector Image n

near : Image -> Image -> Bool
near image x = 0 <= x <= 1 and -epsilon <= x - image <= epsilon

@property
smooth : Vector Bool n
smooth = foreach k . forall x . near (images ! k) x =>
  normL2 (classifier x - classifier (images ! k)) <= lipschitz * normL2 (x - images ! k)
