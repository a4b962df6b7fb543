hidden: [128, 128]
lr: {start: 2e-3}
gamma: 0.98
n_step: 3
batch: 256
updates_per_step: 0.5
