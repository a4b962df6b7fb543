# Behaviour cloning: learns to act as a recorded team did. PPO can load its policy, and go on.
defaults: [/base/network@_here_, _self_]
algorithm: runner.algorithms.cloning->Cloning
recording: null         # a run that was made with flow.record=true, or a team's folder in it

lr: {schedule: linear, start: 3e-3, end: 0.0, over: 1.0, unit: budget}  # Adam's step size
max_grad_norm: 10       # gradients are clipped to this length; 0: not at all
batch: 256              # decisions in an update
updates_per_step: 0.0625  # it learns nothing from its own steps, but they pace it
distribution: gaussian  # of continuous actions: gaussian, or beta where they are bounded
initial_std: 0.6        # of a Gaussian action, in half-widths of its range
