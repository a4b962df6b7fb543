envs: 64
steps: 1000000
test_episodes: 128
