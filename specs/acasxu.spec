-- The ten properties of the ACAS Xu collision-avoidance networks (Katz et al., Reluplex, 2017).
-- Limits are in feet, radians and feet per second, with the figures of VNN-COMP's queries.
-- The variable x is the normalised input, so a witness can be fed to the network as it is.

type Input = Tensor Real [5]
type Advice = Index 5

@network
acasXu : Input -> Tensor Real [5]

-- The inputs: distance, angle to the intruder, its heading, our speed, its speed.
pi = 3.141592653589793
nearlyPi = 3.141592

mean : Input
mean = [19791.091, 0, 0, 650, 600]

range : Input
range = [60261, 2 * pi, 2 * pi, 1100, 1200]

between : Input -> Input -> Input -> Bool
between low high x = forall i .
  (low ! i - mean ! i) / range ! i <= x ! i <= (high ! i - mean ! i) / range ! i

-- The outputs: one cost for each advice. The cheapest advice is given.
clear = 0
weakLeft = 1
weakRight = 2
strongLeft = 3
strongRight = 4

cheaper : Advice -> Advice -> Input -> Bool
cheaper a b x = acasXu x ! a < acasXu x ! b

advises : Advice -> Input -> Bool
advises a x = forall b . b != a => cheaper a b x

distantAndSlow : Input -> Bool
distantAndSlow = between [55947.691, -pi, -pi, 1145, 0] [60760, pi, pi, 1200, 60]

-- For a distant, slow intruder, "clear of conflict" costs less than 1500 ...
@property
property1 : Bool
property1 = forall x . distantAndSlow x => acasXu x ! clear < (1500 - 7.518884) / 373.94992

-- ... and is never the dearest advice.
@property
property2 : Bool
property2 = forall x . distantAndSlow x => (exists a . a != clear and cheaper clear a x)

-- An intruder that comes head on is never clear of conflict.
@property
property3 : Bool
property3 = forall x .
  between [1500, -0.06, 3.1, 980, 960] [1800, 0.06, pi, 1200, 1200] x =>
    (exists a . a != clear and cheaper a clear x)

-- Nor is a slower one straight ahead, on our own heading.
@property
property4 : Bool
property4 = forall x .
  between [1500, -0.06, 0, 1000, 700] [1800, 0.06, 0, 1200, 800] x =>
    (exists a . a != clear and cheaper a clear x)

-- A near intruder from the left calls for a strong right turn.
@property
property5 : Bool
property5 = forall x .
  between [250, 0.2, -nearlyPi, 100, 0] [400, 0.4, 0.005 - nearlyPi, 400, 400] x =>
    advises strongRight x

-- A far intruder to either side is clear of conflict.
@property
property6 : Bool
property6 = forall x .
  (between [12000, 0.7, -nearlyPi, 100, 0] [62000, nearlyPi, 0.005 - nearlyPi, 1200, 1200] x or
   between [12000, -nearlyPi, -nearlyPi, 100, 0] [62000, -0.7, 0.005 - nearlyPi, 1200, 1200] x) =>
    advises clear x

-- With a large vertical separation, some gentler advice always beats each strong turn.
gentlerThan : Advice -> Input -> Bool
gentlerThan a x = cheaper clear a x or cheaper weakLeft a x or cheaper weakRight a x

@property
property7 : Bool
property7 = forall x .
  between [0, -nearlyPi, -nearlyPi, 100, 0] [60760, nearlyPi, nearlyPi, 1200, 1200] x =>
    (gentlerThan strongLeft x and gentlerThan strongRight x)

-- With a large vertical separation, after "weak left", the advice is that again, or "clear".
calmerThan : Advice -> Input -> Bool
calmerThan a x = cheaper clear a x or cheaper weakLeft a x

@property
property8 : Bool
property8 = forall x .
  between [0, -nearlyPi, -0.1, 600, 600] [60760, -0.75 * nearlyPi, 0.1, 1200, 1200] x =>
    (calmerThan weakRight x and calmerThan strongLeft x and calmerThan strongRight x)

-- Even after "weak right", a near intruder from the right calls for a strong left turn.
@property
property9 : Bool
property9 = forall x .
  between [2000, -0.4, -nearlyPi, 100, 0] [7000, -0.14, 0.01 - nearlyPi, 150, 150] x =>
    advises strongLeft x

-- A very far intruder is clear of conflict.
@property
property10 : Bool
property10 = forall x .
  between [36000, 0.7, -nearlyPi, 900, 600] [60760, nearlyPi, 0.01 - nearlyPi, 1200, 1200] x =>
    advises clear x
