-- TRADES (Zhang et al., 2019): within epsilon of an image, the predicted distribution stays put.
-- Under the logic dl2 with delta = 0 the loss is the paper's KL term, and beside a classification
-- task its beta is (1 - task_weight) / task_weight.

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

-- The Kullback-Leibler divergence of softmax b from softmax a.
divergence : Tensor Real [10] -> Tensor Real [10] -> Real
divergence a b = dot (softmax a) (logSoftmax a - logSoftmax b)

@property
consistent : Vector Bool n
consistent = foreach k . forall x . near (images ! k) x =>
  divergence (classifier (images ! k)) (classifier x) <= delta
