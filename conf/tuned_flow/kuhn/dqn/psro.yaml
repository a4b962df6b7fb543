envs: 256
rounds: 20
patience: 5
oracle_steps: 60000
match_episodes: 30000
match_envs: 30000
