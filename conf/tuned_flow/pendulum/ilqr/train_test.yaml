steps: 800
test_every: 0
