warmup: 10000
fit_every: 5000
test_model_every: 5000
random_share: null
horizon: 6
candidates: 32
elites: 5
iterations: 2
model: {reward: local, hidden: [128, 64], activation: relu, batch: 256, updates: 2500}
