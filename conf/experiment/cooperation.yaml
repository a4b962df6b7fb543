# @package _global_
# Independent, centralised and mixed learners on two cooperative games.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: spread,climbing
      team: ippo,mappo,qmix
      seed: 0,1,2
