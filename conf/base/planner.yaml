# The keys of every team that plans. Until its model has been fitted, it plays at random.
defaults: [model_team, _self_]
horizon: 20             # decisions that it plans ahead
gamma: 1.0              # discount
noise: 0.1              # spread of what it adds to Box actions to explore, in half-widths
