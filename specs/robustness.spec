-- Classification robustness: no change of at most epsilon per pixel alters the label.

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

validImage : Image -> Bool
validImage x = forall i j . 0 <= x ! i ! j <= 1

near : Image -> Image -> Bool
near image x = forall i j . -epsilon <= x ! i ! j - image ! i ! j <= epsilon

advises : Image -> Label -> Bool
advises x label = forall j . j != label => classifier x ! label > classifier x ! j

@property
robust : Vector Bool n
robust = foreach k . forall x . validImage x and near (images ! k) x => advises x (labels ! k)
