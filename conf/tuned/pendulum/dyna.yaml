horizon: 10
learner:
  lr: {start: 2e-3}
  gamma: 0.98
  n_step: 3
  batch: 256
  tau: 0.02
