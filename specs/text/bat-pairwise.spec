-- Balanced Adversarial Training (Chen, Ji and Evans, 2022), pairwise: synonyms keep a text's
-- vector where it is, and antonyms move it. Under DL2 these are the paper's two terms.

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

@parameter
width : Nat

@network
embedding : Text -> Tensor Real [width]

distance : Text -> Text -> Real
distance a b = cosineDistance (embedding a) (embedding b)

@parameter
margin : Real

-- The class that an antonym need not change ("neutral", "not a paraphrase"), or `classes` for none.
@parameter
neutral : Index (classes + 1)

@neighbourhood
synonyms : Text -> List Text

@neighbourhood
antonyms : Text -> List Text

@property
notFickle : Vector Bool n
notFickle = foreach k . forall t in synonyms (texts ! k) . distance (texts ! k) t <= 0

@property
notObstinate : Vector Bool n
notObstinate = foreach k . labels ! k != neutral =>
  (forall t in antonyms (texts ! k) . distance (texts ! k) t >= margin)
