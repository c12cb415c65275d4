-- Class similarity (Fischer et al., 2019): near an image, a class that resembles its label scores
-- at least as high as one that does not. These are Fashion-MNIST's classes.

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
near image x = 0 <= x <= 1 and -epsilon <= x - image <= epsilon

record Likeness where
  { actual : Label
  , alike  : Label
  , unlike : Label
  }

likenesses : List Likeness
likenesses =
  [ { actual = 0, alike = 6, unlike = 9 }  -- a T-shirt is more like a shirt than like a boot
  , { actual = 2, alike = 4, unlike = 5 }  -- pullover: coat, sandal
  , { actual = 4, alike = 2, unlike = 7 }  -- coat: pullover, sneaker
  , { actual = 5, alike = 7, unlike = 3 }  -- sandal: sneaker, dress
  , { actual = 6, alike = 0, unlike = 8 }  -- shirt: T-shirt, bag
  , { actual = 7, alike = 5, unlike = 1 }  -- sneaker: sandal, trousers
  , { actual = 9, alike = 7, unlike = 0 }  -- boot: sneaker, T-shirt
  ]

@property
sensible : Vector Bool n
sensible = foreach k . forall x . near (images ! k) x =>
  (forall rule in likenesses . labels ! k == rule.actual =>
    classifier x ! (rule.alike) >= classifier x ! (rule.unlike))
