# Two teammates and an opponent pick left or right. If all three match, the team takes 90 (left) or
# 30 (right). It can guarantee 22.5 with its signal, and 12.06 with env.signal=null.
defaults: [matrix, _self_]
payoffs: [[[[90, 90, -90], [0, 0, 0]], [[0, 0, 0], [0, 0, 0]]],
          [[[0, 0, 0], [0, 0, 0]], [[0, 0, 0], [30, 30, -30]]]]
cooperative: false
teams: {red: [player_0, player_1], blue: [player_2]}
signal: red
