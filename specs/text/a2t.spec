-- A2T (Yoo and Qi, 2021): synonyms do not change the class.
-- The method is this property under the sampler `gradient(quota=0.2)`.

@parameter(infer=True)
n : Nat

-- A text is one sentence, or a pair of them.
@dataset
texts : Vector Text n

@parameter
classes : Nat

type Label = Index classes

@dataset
labels : Vector Label n

@network
classifier : Text -> Tensor Real [classes]

advises : Text -> Label -> Bool
advises x label = forall j . j != label => classifier x ! label > classifier x ! j

@property
accurate : Vector Bool n
accurate = foreach k . advises (texts ! k) (labels ! k)

@neighbourhood
synonyms : Text -> List Text

@property
robust : Vector Bool n
robust = foreach k . forall t in synonyms (texts ! k) . advises t (labels ! k)
