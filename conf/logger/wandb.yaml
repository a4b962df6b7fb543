# Weights & Biases. It needs the extra wandb, and `wandb login` or WANDB_MODE=offline.
backend: runner.reporting.wandb_logger->WandB
project: ${oc.env:WANDB_PROJECT,marl-run}   # the W&B project
entity: ${oc.env:WANDB_ENTITY,null}         # the W&B team or user; null: your default one
group: null   # the W&B group; null: one for all runs that differ only by their seeds
timeout: 60   # seconds that one call may take, and that the run waits for the logger at its end
