-- Noise augmentation for ratings: typos do not change the rating.

@parameter(infer=True)
n : Nat

-- A text is one sentence, or a pair of them.
@dataset
texts : Vector Text n

@dataset
ratings : Tensor Real [n]

@network
rater : Text -> Real

-- Under DL2 this costs the squared error.
rates : Text -> Real -> Bool
rates x rating = (rater x - rating) * (rater x - rating) <= 0

@property
accurate : Vector Bool n
accurate = foreach k . rates (texts ! k) (ratings ! k)

@neighbourhood
typos : Text -> List Text

@property
robust : Vector Bool n
robust = foreach k . forall t in typos (texts ! k) . rates t (ratings ! k)
