envs: 1024
rounds: 40
patience: null
warm_start: true
oracle_steps: 150000
match_episodes: 8000
match_envs: 8000
