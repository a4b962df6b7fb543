# DDPG with twin critics, a delayed actor and noise on the actions in targets.
defaults: [ddpg, _self_]
critics: 2
actor_every: 2
target_noise: 0.2
