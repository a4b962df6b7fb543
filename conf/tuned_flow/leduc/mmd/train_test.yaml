envs: 1024
steps: 30000000
test_every: 1000000
