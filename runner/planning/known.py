"""Users' dynamics, rewards and terminations, written with torch or with numpy."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from runner.core.errors import ParamError
from runner.planning.dynamics import Dynamics, Setting

ROWS = 7  # of the trial call; more if an answer's other side has that size


class Given:
    """A function of batches. A trial call shows which arrays it takes, and checks its answer."""

    def __init__(
        self, function: Callable[..., Any], key: str, name: str, setting: Setting, width: int
    ) -> None:
        """`step` takes x and u; others also take the next x, and may give one column for all."""
        self.function, self.width, joint = function, width, setting.joint
        rng, rows = np.random.default_rng(0), ROWS + (width == ROWS)
        x, u = (own.encode(self._sample(own, rng, rows), rows) for own in (joint.x, joint.u))
        given = [x, u] if name == "step" else [x, u, x]
        try:
            inputs = [torch.tensor(own, device=setting.device, requires_grad=True) for own in given]
            with torch.enable_grad():
                answer = function(*inputs)
            self.takes_tensors = isinstance(answer, Tensor)
        except Exception:
            self.takes_tensors = False
        if not self.takes_tensors:  # if this fails too, the traceback is the user's to read
            answer = np.asarray(function(*(own.astype(float) for own in given)))
        self.differentiable = self.takes_tensors and answer.requires_grad
        shapes = [(rows, width)] + [(rows,), (rows, 1)] * (name != "step")
        if tuple(answer.shape) not in shapes:
            raise ParamError(
                key,
                f"has a {name} that gave the shape {tuple(answer.shape)} for x {x.shape} and u "
                f"{u.shape}. It should give {' or '.join(map(str, shapes[:2]))}",
            )

    def __call__(self, *inputs: Tensor) -> Tensor:
        """`[N, width]`. It gets copies, so it may change them."""
        if self.takes_tensors:
            answer = self.function(*(own.clone() for own in inputs))
        else:
            arrays: Sequence[Any] = [own.detach().cpu().numpy().astype(float) for own in inputs]
            answer = torch.tensor(np.asarray(self.function(*arrays)))
        return answer.to(inputs[0]).reshape(len(inputs[0]), -1).expand(-1, self.width)

    def __deepcopy__(self, memo: object) -> "Given":
        return self  # it does not learn, and may hold a simulator that cannot be copied

    @staticmethod
    def _sample(vector: Any, rng: np.random.Generator, rows: int) -> Any:
        return vector.spec.join([c.sample(rng, (rows, agents), None) for c, agents in vector.parts])


class Known(Dynamics):
    learned = False

    def __init__(self, setting: Setting, own: Any) -> None:
        super().__init__()
        if not hasattr(own, "step"):
            raise ParamError("algorithm", "needs a method step(self, x, u) that gives the next x")
        self.step = Given(own.step, "algorithm", "step", setting, setting.joint.x.size)
        self.differentiable = self.step.differentiable

    def forward(self, x: Tensor, u: Tensor, time: Tensor, member: int | None = None) -> Tensor:
        return self.step(x, u)
