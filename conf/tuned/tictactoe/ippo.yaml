lr: {schedule: linear, start: 3e-3, end: 0.0, over: 1.0, unit: budget}
rollout: 64
epochs: 8
gae_lambda: 0.7
entropy: 0.1  # with less, it settles on lines that a random opponent seldom punishes
