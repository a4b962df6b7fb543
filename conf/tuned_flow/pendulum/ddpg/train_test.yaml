envs: 4
steps: 10000
test_episodes: 12
