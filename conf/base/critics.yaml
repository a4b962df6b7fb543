# The keys of every actor-critic that learns from replay.
defaults: [replay, _self_]
critic: local           # local, or central: it also sees the state and the teammates' actions
critics: 1              # for each agent; targets take the lowest of their values
actor_every: 1          # updates of the critics for each of the actor
see_other_actions: false  # whether a central critic also sees other teams' actions, in training
