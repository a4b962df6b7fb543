envs: 128
steps: 2000000
latest_share: 0.3
match_episodes: 32
