"""`logger=wandb`: sends a run to Weights & Biases. It uses public names only, as a user's would."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from runner.core.errors import InputError
from runner.core.logger import Logger, RunInfo

EXIT_CODES = {"finished": 0, "failed": 1, "interrupted": 255}  # W&B's own for Ctrl-C is 255
MAX_NAME_LENGTH = 128
NOT_IN_PROJECT = "/\\#?%:"


class WandB(Logger):
    """The logger for Weights & Biases.

    It imports wandb only in the logger's process: the import alone patches `sys.stdout`.
    """

    def __init__(self, project: str, entity: str | None = None, group: str | None = None) -> None:
        package = find_spec("wandb")
        if package is None or package.origin is None:  # the latter is a folder of W&B's runs
            raise InputError(
                "logger=wandb needs the package wandb, which is not installed. In the marl-run "
                'source folder, run: pip install ".[wandb]"'
            )
        if not 0 < len(project) <= MAX_NAME_LENGTH or set(project) & set(NOT_IN_PROJECT):
            raise InputError(
                f"logger.project={project} is no name for W&B. Use 1 to {MAX_NAME_LENGTH} "
                f"characters, and none of {' '.join(NOT_IN_PROJECT)}"
            )
        self.project = project
        self.entity = entity
        self.group = group

    def start(self, run: RunInfo) -> str | None:
        os.environ.pop("WANDB_SERVICE", None)  # of a script that calls runner.run and uses W&B too
        import wandb

        settings = wandb.Settings(
            silent=True,
            symlink=False,  # so that the run's folder can be copied and synced
            # W&B gives up first: it then says why, and keeps its files whole for `wandb sync`.
            init_timeout=run.timeout / 2,
            finish_timeout=run.timeout / 2,
            finish_timeout_raises=True,
            # A resume skips what was logged, so a crash must not lose W&B's usual 15 s of it.
            x_transaction_log_flush_interval=0.1,
            # These would describe the logger's process, and not the run's.
            console="off",
            save_code=False,
            x_save_requirements=False,
            x_disable_meta=True,
            x_disable_stats=True,
        )
        self.run = wandb.init(
            project=self.project,
            entity=self.entity,
            group=self.group or run.group,
            name=run.name[:MAX_NAME_LENGTH],
            id=run.id,
            resume="allow",  # offline, this is noted in the run's file, for `wandb sync`
            dir=run.folder,
            config=run.config,
            settings=settings,
        )
        # W&B drops a point whose own step does not increase, as a test's would after a training
        # point. So that step only counts the points, and the charts' x-axis is a metric.
        self.run.define_metric("steps")
        self.run.define_metric("*", step_metric="steps")
        if self.run.offline:
            return "W&B is offline. Its files, for `wandb sync`, are in wandb/ in the run's folder."
        return None if self.run.disabled else f"W&B: {self.run.url}"

    def log(self, steps: int, metrics: dict[str, float]) -> None:
        self.run.log({"steps": steps, **metrics})

    def video(self, steps: int, path: Path) -> None:
        import wandb

        self.run.log({"steps": steps, "test/video": wandb.Video(str(path), format="gif")})

    def finish(self, summary: dict[str, Any]) -> None:
        self.run.summary.update(summary)
        self.run.finish(exit_code=EXIT_CODES[summary["status"]])
