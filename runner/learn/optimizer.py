"""Adam with a rate that follows a schedule, and clipped gradients.

Without its kernel it calls torch's functional Adam. For networks this small, the class
`torch.optim.Adam` takes longer than the arithmetic, and two seconds to import.
"""

import warnings
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.optim.adam import adam

from runner.core.errors import RunError
from runner.core.stored import stored
from runner.nets.kernels.adam import clipped_adam
from runner.nets.kernels.memory import is_addressable
from runner.nets.kernels.seam import has_kernel, may_replace
from runner.parallel import replicas
from runner.parallel.watchdog import sign_of_life

Setting: TypeAlias = float | Callable[[], float]

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-5


@stored("optimizer", moments="moments", steps="steps")
class Optimizer:
    """Adam with clipped gradients, and an epsilon of 1e-5. A learner's `make_optimizer` makes one.

    `lr` and `max_grad_norm` are numbers, or functions without arguments that give them. A
    `max_grad_norm` of 0 clips nothing. Replicas on Ray average their gradients.
    """

    def __init__(
        self, parameters: Iterable[Tensor], lr: Setting = 1e-3, max_grad_norm: Setting = 0.0
    ) -> None:
        self.parameters = [weights for weights in parameters if weights.requires_grad]
        self.lr, self.max_grad_norm = lr, max_grad_norm
        # The gradient's mean and its mean square.
        self.moments = [(torch.zeros_like(w), torch.zeros_like(w)) for w in self.parameters]
        self.steps = [0] * len(self.parameters)
        self._gradients: dict[int, Tensor] = {}  # by their parameter's index

    def accumulate(self, loss: Tensor) -> None:
        """Add the gradient of `loss` to that of the next step."""
        if not (isinstance(loss, Tensor) and loss.numel() == 1 and loss.requires_grad):
            raise RunError(
                "A loss must be one number, as a tensor with a gradient, but is "
                f"{_described(loss)}. Return a mean over the batch, and do not detach it."
            )
        # The graph is kept, as another optimiser's loss may share a part of it.
        results = torch.autograd.grad(loss, self.parameters, retain_graph=True, allow_unused=True)
        for index, gradient in enumerate(results):
            if gradient is not None:
                earlier = self._gradients.get(index)
                self._gradients[index] = gradient if earlier is None else earlier + gradient

    def step(self, loss: Tensor) -> float:
        """Minimise the scalar `loss` by one step. Returns the gradient's norm before clipping.

        It takes the gradient for its own parameters alone, so there is no `zero_grad` or
        `backward`. Weights that the loss does not depend on stand still.
        """
        sign_of_life()
        self.accumulate(loss)
        gradients = replicas.averaged(self._gradients, self.parameters)
        self._gradients = {}
        if not gradients:
            warnings.warn(
                "A loss depends on none of its optimiser's weights, so the step changes nothing. "
                "Check which modules the optimiser was made for, and what the loss detaches.",
                stacklevel=2,
            )
            return 0.0
        for index in gradients:
            self.steps[index] += 1
        # A gradient that autograd knows to be zero may have no memory for a kernel to read.
        are_stored = all(part.data_ptr() or not part.numel() for part in gradients.values())
        step = self._kernel_step if are_stored and self.uses_kernel() else self._torch_step
        return step(gradients, _value(self.lr), _value(self.max_grad_norm))

    @has_kernel("324ef05d")
    def _torch_step(self, gradients: dict[int, Tensor], lr: float, max_norm: float) -> float:
        flat = torch.cat([gradient.flatten() for gradient in gradients.values()])
        norm = torch.linalg.vector_norm(flat)
        if max_norm:
            flat /= (norm / max_norm).clamp(min=1)
        parameters = [self.parameters[index] for index in gradients]
        parts = zip(
            flat.split([weights.numel() for weights in parameters]), parameters, strict=True
        )
        with torch.no_grad():
            adam(
                parameters,
                [part.view_as(weights) for part, weights in parts],
                exp_avgs=[self.moments[index][0] for index in gradients],
                exp_avg_sqs=[self.moments[index][1] for index in gradients],
                max_exp_avg_sqs=[],
                # Torch counts this step itself.
                state_steps=list(flat.new_tensor([self.steps[index] - 1 for index in gradients])),
                fused=True,
                lr=lr,
                beta1=BETA1,
                beta2=BETA2,
                eps=EPSILON,
                weight_decay=0.0,
                amsgrad=False,
                maximize=False,
            )
        return norm.item()

    def _kernel_step(self, gradients: dict[int, Tensor], lr: float, max_norm: float) -> float:
        tensors = [
            (self.parameters[index], gradient.contiguous(), *self.moments[index], self.steps[index])
            for index, gradient in gradients.items()
        ]
        return clipped_adam(tensors, max_norm, lr, BETA1, BETA2, EPSILON)

    def uses_kernel(self) -> bool:
        for weights, (mean, mean_square) in zip(self.parameters, self.moments, strict=True):
            if not (
                is_addressable(weights) and is_addressable(mean) and is_addressable(mean_square)
            ):
                return False
            if not weights.numel() == mean.numel() == mean_square.numel():
                return False
        return may_replace(self._torch_step)


def _value(setting: Setting) -> float:
    return setting() if callable(setting) else setting


def _described(loss: Any) -> str:
    if not isinstance(loss, Tensor):
        return f"a {type(loss).__name__}"
    return "one without" if loss.numel() == 1 else f"of the shape {list(loss.shape)}"
