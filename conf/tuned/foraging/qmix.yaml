recurrent: true  # an agent cannot see the lower and right walls, so it must remember its way
hidden: [48]
bins: 9  # a point for each cell, from -1 to 7
mixer_width: 8
lr: {start: 3e-3}
gamma: 0.97
reward_scale: 10
priority: 0.6  # random play is paid in one episode of 100
replay: 200000
batch: 384
updates_per_step: 0.007
target_every: 25
epsilon: {over: 0.075}
