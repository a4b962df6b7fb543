envs: 256
steps: 3000000
test_episodes: 256
