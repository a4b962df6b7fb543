# DDPG with critics that also see the state and the teammates' actions.
defaults: [ddpg, _self_]
critic: central
