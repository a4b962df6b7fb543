envs: 128
steps: 600000
test_episodes: 128
