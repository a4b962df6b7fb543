# After each fit of an ensemble, PPO trains inside it for as long as its members see a gain.
defaults:
  - /base/model_team@_here_
  - /team@learner: ippo
  - /dynamics@model: ensemble
  - _self_
algorithm: runner.planning.me_ppo->MEPPO
test_mode: ${oc.select:.learner.test_mode,null}  # greedy or sample; as the learner has it
warmup: 1000
fit_every: 1000
test_model_every: 1000
learner:
  rollout: 32           # decisions in each imagined rollout

rollouts: 128           # that are imagined for each update, and for each member in a check
check_every: 3          # updates between checks of the policy in each member
check_steps: 50         # decisions that it plays there
gain_share: 0.7         # of the members, that must see a gain since the last check that passed
patience: 2             # checks in a row that may fail before it goes back to the real game
max_updates: 60         # after one fit
