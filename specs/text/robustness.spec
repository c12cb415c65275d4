-- What `falsify` and `verify` ask of a text classifier: typos and synonyms keep its answer, and
-- antonyms change it.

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
typos : Text -> List Text

@property
typoRobust : Vector Bool n
typoRobust = foreach k . forall t in typos (texts ! k) . advises t (labels ! k)

@neighbourhood
synonyms : Text -> List Text

@property
synonymRobust : Vector Bool n
synonymRobust = foreach k . forall t in synonyms (texts ! k) . advises t (labels ! k)

@neighbourhood
antonyms : Text -> List Text

-- The class that an antonym need not change ("neutral", "not a paraphrase"), or `classes` for none.
@parameter
neutral : Index (classes + 1)

@property
antonymSensitive : Vector Bool n
antonymSensitive = foreach k . labels ! k != neutral =>
  (forall t in antonyms (texts ! k) . not (advises t (labels ! k)))
