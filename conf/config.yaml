defaults:
  - _self_
  - env: tag
  - flow: train_test
  - team: mappo          # for every team that has no algorithm of its own
  - team@red: null
  - team@blue: null
  - team@green: null
  - team@yellow: null
  - logger: null         # wandb or custom, besides TensorBoard and metrics.jsonl
  # Tuned hyperparameters for a game and an algorithm. The command line overrides them.
  # A user's option also takes those of the option that it builds on: see runner/cli/tuned.py.
  - optional tuned@team: ${env}/${team}
  - optional tuned@red: ${env}/${team@red}
  - optional tuned@blue: ${env}/${team@blue}
  - optional tuned@green: ${env}/${team@green}
  - optional tuned@yellow: ${env}/${team@yellow}
  - optional tuned_flow/any@flow: ${team}/${flow}
  - optional tuned_flow@flow: ${env}/${team}/${flow}
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0         # the seed of all random streams
device: auto    # auto, cpu or cuda
threads: auto   # of torch and of the kernels; auto: 1 for torch, and all cores for the kernels
kernels: true   # whether compiled kernels replace the built-in torch modules on a CPU
cluster: null   # HOST:PORT of a Ray head, or auto; null: Ray, if needed, runs on this machine alone
use_tuned: true # whether the tuned settings and budgets for the game and the algorithm apply

hydra:
  output_subdir: null   # marl-run writes .hydra/ itself, once it knows that the folder is free
  run:
    dir: outputs/${hydra.job.override_dirname}_${now:%Y%m%d-%H%M%S-%f}
  sweep:
    dir: outputs/sweep_${now:%Y%m%d-%H%M%S-%f}
    subdir: ${hydra.job.override_dirname}
