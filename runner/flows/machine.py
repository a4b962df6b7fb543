"""The settings of a whole run: its seed, device and threads."""

from dataclasses import dataclass
from typing import Literal

import torch

from runner.core.errors import ParamError
from runner.core.ranges import Count, Whole


@dataclass(frozen=True)
class Machine:
    seed: Whole
    device: Literal["auto", "cpu", "cuda"]
    threads: Count

    def __post_init__(self) -> None:
        if self.device == "cuda" and not torch.cuda.is_available():
            raise ParamError("device", "cannot be used, as torch finds no GPU. Set device=cpu")

    @property
    def resolved_device(self) -> str:
        if self.device == "auto":
            return "cuda" if torch.cuda.is_available() else "cpu"
        return self.device
