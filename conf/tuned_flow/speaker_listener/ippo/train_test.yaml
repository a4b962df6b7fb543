envs: 32
steps: 300000
test_episodes: 64
