# The actions are rock, paper and scissors.
defaults: [matrix, _self_]
payoffs: [[[0, 0], [-1, 1], [1, -1]], [[1, -1], [0, 0], [-1, 1]], [[-1, 1], [1, -1], [0, 0]]]
cooperative: false
