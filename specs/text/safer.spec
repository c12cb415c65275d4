-- SAFER (Ye, Gong and Liu, 2020): the class survives redrawing every word among its synonyms.
-- Train on draws of `robust` alone; the classifier's vote over such draws can then be certified.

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
redrawn : Text -> List Text

@property
robust : Vector Bool n
robust = foreach k . forall t in redrawn (texts ! k) . advises t (labels ! k)
