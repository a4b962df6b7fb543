# A2C with a critic that also sees the game's state, or else the whole team's observations.
defaults: [a2c, _self_]
critic: central
