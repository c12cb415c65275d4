-- Balanced Adversarial Training (Chen, Ji and Evans, 2022), triplet: an antonym moves a text's
-- vector further than synonyms do, by a margin. Under DL2 this is the paper's term.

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
balanced : Vector Bool n
balanced = foreach k .
  let x = texts ! k in
  forall same in synonyms x .
    if labels ! k == neutral or (forall t in antonyms x . False)
      then distance x same <= 0
      else (forall opposite in antonyms x . distance x same + margin <= distance x opposite)
