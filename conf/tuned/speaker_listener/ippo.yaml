lr: {schedule: linear, start: 3e-3, end: 0.0, over: 1.0, unit: budget}
rollout: 25
gamma: 0.9
