# @package _global_
# Two ways toward the equilibrium of Kuhn poker.
defaults:
  - override /env: kuhn
flow:
  objective: nash_conv
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      team: nfsp,mmd
      seed: 0,1,2
