-- Robust contrastive training (Stickland et al., 2023), with a class head: a text is nearer to
-- its noisy twin than to any other text of the batch.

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

-- One noisy copy of each text, drawn anew for each batch.
@dataset
twins : Vector Text n

@property
twinsAccurate : Vector Bool n
twinsAccurate = foreach k . advises (twins ! k) (labels ! k)

@parameter
width : Nat

@network
embedding : Text -> Tensor Real [width]

@parameter
temperature : Real

-- Under the logic `cross-entropy`, this is NT-Xent for one anchor.
recognises : Text -> Text -> Index n -> Bool
recognises anchor partner k =
  let affinity = \other -> cosineSimilarity (embedding anchor) (embedding other) / temperature in
  forall j . j != k =>
    affinity partner > affinity (texts ! j) and affinity partner > affinity (twins ! j)

@property
findsTwin : Vector Bool n
findsTwin = foreach k . recognises (texts ! k) (twins ! k) k

@property
findsOriginal : Vector Bool n
findsOriginal = foreach k . recognises (twins ! k) (texts ! k) k

-- The masked-language-model loss of a text. Leave the property out to train without it.
@network
surprise : Text -> Real

@property
fluent : Vector Bool n
fluent = foreach k . surprise (texts ! k) <= 0 and surprise (twins ! k) <= 0
