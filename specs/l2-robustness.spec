-- Classification robustness in the L2 norm: no change of length at most epsilon alters the label.

type Image = Tensor Real [28, 28]
type Label = Index 10

@network
classifier : Image -> Tensor Real [10]

@parameter
epsilon : Real

@parameter(infer=True)
n : Nat

@dataset
images : Vector Image n

@dataset
labels : Vector Label n

near : Image -> Image -> Bool
near image x = 0 <= x <= 1 and normL2 (x - image) <= epsilon

advises : Image -> Label -> Bool
advises x label = forall j . j != label => classifier x ! label > classifier x ! j

@property
robust : Vector Bool n
robust = foreach k . forall x . near (images ! k) x => advises x (labels ! k)
