hidden: [96, 96]
agent_id: false
mixer_hidden: [128, 128]
mixer_width: 8
lr: {start: 3e-3}
gamma: 0.85
replay: 100000
batch: 512
updates_per_step: 0.016
target_every: 1
tau: 0.05
epsilon: {end: 0.1, over: 0.1}
