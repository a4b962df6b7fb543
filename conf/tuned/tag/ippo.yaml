lr: 2e-3
gamma: 0.95
rollout: 50
