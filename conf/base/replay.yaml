# The keys of every learner from replay.
defaults: [network, _self_]
activation: relu

lr: {schedule: linear, start: 1e-3, end: 0.0, over: 1.0, unit: budget}  # Adam's step size
gamma: 0.99             # discount
discount_per: decision  # decision: gamma for each own move; tick: for each tick of the game
max_grad_norm: 10       # gradients are clipped to this length; 0: not at all
reward_scale: 1.0       # rewards are multiplied by this for learning, but not in the figures
n_step: auto            # rewards that a target adds up; auto: 1 with Box actions, else 5

replay: auto            # decisions kept for each group, or team; auto: a million, within 2 GB
warmup: 1000            # decisions before the first update
batch: 128              # decisions in an update
updates_per_step: 0.125 # whatever the number of game copies
target_every: 1         # updates between moves of the target networks
tau: 0.01               # the share of the way to the online networks that they move; 1: a copy
priority: auto          # decisions are drawn by their error to this power; auto: 0, or 0.6 if async
priority_correction: 0.5  # how much of that bias the losses make up for, from 0 to 1
recording: null         # recorded episodes that the replay starts from
learn_from_others: false  # whether it also learns from the moves of teams that have its spaces
