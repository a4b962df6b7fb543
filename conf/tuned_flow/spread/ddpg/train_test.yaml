envs: 128
steps: 400000
test_episodes: 256
