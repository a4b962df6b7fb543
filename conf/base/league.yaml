# The keys of the flows in which learners train against pools of frozen policies.
defaults: [training, _self_]
members: []             # further members of the pools, listed like a tournament's players
match_episodes: 100     # for each entry of the payoff table
match_envs: null        # game copies that play them; null: as many as `envs`
