# The actions are to cooperate and to defect.
defaults: [matrix, _self_]
payoffs: [[[3, 3], [0, 5]], [[5, 0], [1, 1]]]
cooperative: false
