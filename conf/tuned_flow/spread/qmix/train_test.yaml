envs: 128
steps: 500000
test_episodes: 256
