lr: {schedule: linear, start: 2e-3, end: 0.0, over: 1.0, unit: budget}
rollout: 32
gamma: 0.95
