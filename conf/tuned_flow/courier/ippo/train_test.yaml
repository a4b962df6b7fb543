envs: 128
steps: 1000000
test_episodes: 128
