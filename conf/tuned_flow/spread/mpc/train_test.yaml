envs: 100
steps: 30000
test_every: 5000
test_episodes: 100
