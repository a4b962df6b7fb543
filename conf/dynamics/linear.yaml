# next x = A x + B u + c, for the team's joint observation x and action u.
defaults: [/base/model@_here_, _self_]
algorithm: runner.planning.linear->Linear
A: null                 # a list of rows; null: fitted by least squares, with B and c
B: null                 # likewise
Q: null                 # with R, the reward is -(x Q x + u R u), and is not learned
R: null                 # likewise
