hidden: [128, 128]
agent_id: false
lr: {start: 3e-3}
gamma: 0.85
n_step: 1
replay: 100000
batch: 256
updates_per_step: 0.016
tau: 0.05
critics: 1
temperature: 0.01
continuous_entropy: -0.2
