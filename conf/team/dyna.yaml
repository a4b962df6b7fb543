# An off-policy learner that also learns from short rollouts in its model, from real states.
defaults:
  - /base/model_team@_here_
  - /team@learner: sac  # whose warmup and updates_per_step give way to the cadences here
  - /dynamics@model: ensemble
  - _self_
algorithm: runner.planning.dyna->Dyna
test_mode: ${oc.select:.learner.test_mode,null}  # greedy or sample; as the learner has it

real_every: 4           # real steps between rounds of learning from real decisions; 0: none
real_updates: 1         # in such a round
imagined_every: 10      # real steps between rounds of imagining and learning from that; 0: none
imagined_updates: 20    # in such a round
rollouts: 128           # that are imagined in such a round
horizon: 5              # decisions in each
imagined_replay: 50000  # imagined decisions that are kept
