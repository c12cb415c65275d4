-- Class groups (Fischer et al., 2019): near each image the network is sure of the group, even if not
-- of the class. Each group's probability is within delta of 0 or of 1. These are Fashion-MNIST's.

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

groups : List (List (Index 10))
groups =
  [ [0, 2, 3, 4, 6]  -- T-shirt, pullover, dress, coat, shirt
  , [5, 7, 9]        -- sandal, sneaker, ankle boot
  , [1]              -- trousers
  , [8]              -- bag
  ]

probability : Image -> List (Index 10) -> Real
probability x group = fold (\label total -> softmax (classifier x) ! label + total) 0 group

@property
decisive : Vector Bool n
decisive = foreach k . forall x . near (images ! k) x =>
  (forall group in groups . probability x group <= delta or probability x group >= 1 - delta)
