# In each round, every team learns a response to the others' mixtures, and adds it to its pool.
defaults:
  - /base/league@_here_
  - /solver@solver: auto
  - _self_
loop: runner.flows.psro->PSRO
steps: null
test_every: 0           # a test follows each round in any case
match_episodes: 400

rounds: 10              # budget
min_gain: 0.0           # a round gains if its responses together beat the mixtures by more
patience: 3             # rounds in a row without a gain that end the run; null: none do
uniform_share: 0.0      # of the training episodes, that meet any member rather than the mixture
warm_start: false       # whether an oracle starts from the weights of the one before

oracle_steps: 30000     # that an oracle trains for at most; its schedules follow this budget
oracle_target: null     # it stops when its return at a check reaches this
oracle_patience: null   # or after this many checks in a row without a better return
oracle_check_every: auto  # steps between checks, of match_episodes each; auto: a tenth
