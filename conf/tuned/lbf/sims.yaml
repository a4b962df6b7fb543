# As for qmix, with fewer updates, since each also fits the signal policy.
recurrent: true
hidden: [48]
bins: 9
lr: 2e-3
gamma: 0.95
n_step: 8
reward_scale: 2.5
priority: 0.4
replay: 150000
batch: 384
updates_per_step: 0.003
target_every: 15
epsilon: {start: 1.0, end: 0.02, over: 0.1}
average_lr: {start: 3e-3}
anticipation: 0.9  # there is no opponent that must meet the average policy
