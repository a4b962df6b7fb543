# A real step costs a model-based team far more time, and it needs far fewer.
envs: 4
steps: 5000
test_episodes: 8
best_episodes: 0
