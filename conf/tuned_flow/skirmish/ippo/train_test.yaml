envs: 64
steps: 500000
test_episodes: 128
