-- Classification robustness for images of any size and any number of classes.
-- The sizes are read from the data and from the network.

@parameter(infer=True)
channels : Nat
@parameter(infer=True)
height : Nat
@parameter(infer=True)
width : Nat
@parameter(infer=True)
classes : Nat
@parameter(infer=True)
n : Nat

type Image = Tensor Real [channels, height, width]
type Label = Index classes

@network
classifier : Image -> Tensor Real [classes]

@parameter
epsilon : Real

@dataset
images : Vector Image n

@dataset
labels : Vector Label n

near : Image -> Image -> Bool
near image x = 0 <= x <= 1 and -epsilon <= x - image <= epsilon

advises : Image -> Label -> Bool
advises x label = forall j . j != label => classifier x ! label > classifier x ! j

@property
robust : Vector Bool n
robust = foreach k . forall x . near (images ! k) x => advises x (labels ! k)
