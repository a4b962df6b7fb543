normalize: none
hidden: [32]
lr: 5e-3
rollout: 1
epochs: 10
