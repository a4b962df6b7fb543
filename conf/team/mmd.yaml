# Magnetic mirror descent: PPO that is drawn toward uniform play, ever less, and to its last policy.
defaults: [ippo, _self_]
test_mode: sample
entropy: {schedule: exponential, start: 0.3, end: 0.08, over: 1.0, unit: budget}
proximity: 10           # its step is the inverse of this; the less entropy, the smaller it must be
lr: {end: 0.0}
rollout: 64
epochs: 8
minibatches: 1
normalize_advantages: false  # or the pull toward uniform play would fade as returns become certain
