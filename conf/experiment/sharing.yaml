# @package _global_
# Whether it helps to share weights, and to tell the agents apart.
defaults:
  - override /env: spread
  - override /team: ippo
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      team.share: group,none
      team.agent_id: true,false
      seed: 0,1,2
