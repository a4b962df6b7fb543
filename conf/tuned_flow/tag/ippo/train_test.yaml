envs: 64
steps: 1200000
test_episodes: 128
