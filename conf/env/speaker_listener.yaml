# One agent knows the goal and speaks; the other listens and walks.
defaults: [pettingzoo, _self_]
id: mpe2.simple_speaker_listener_v4
teams: one
