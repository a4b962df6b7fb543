gamma: 0.95
updates_per_step: 0.02
