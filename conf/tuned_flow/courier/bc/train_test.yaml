envs: 64
steps: 64000
test_episodes: 256
