# SAC with critics that also see the state and the teammates' actions.
defaults: [sac, _self_]
critic: central
