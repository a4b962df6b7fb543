envs: 1024
steps: 12000000
test_every: 500000
