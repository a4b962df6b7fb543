# PPO with a critic that also sees the game's state, or else the whole team's observations.
defaults: [ippo, _self_]
critic: central
