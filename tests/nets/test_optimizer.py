import pytest
import torch
from torch import nn

from runner.nets.optimizer import Optimizer, gradients


def test_two_steps_of_adam_with_a_clipped_gradient():
    """The gradient (3, 4) is cut to (0.6, 0.8). Then the first is 0, and the second has none."""
    first, second = (nn.Parameter(torch.zeros(1)) for _ in range(2))
    optimizer = Optimizer([first, second])
    optimizer.step(gradients(3 * first + 4 * second, [first, second]), lr=0.1, max_norm=1)
    assert [mean.item() for mean, _ in optimizer.moments] == pytest.approx([0.06, 0.08])
    assert (first.item(), second.item()) == pytest.approx((-0.1, -0.1), rel=1e-4)
    optimizer.step(gradients(0 * first, [first, second]), lr=1, max_norm=0)
    # 0.054 / 0.19 / sqrt(0.00035964 / 0.001999) = 0.670058
    assert (first.item(), second.item()) == pytest.approx((-0.770058, -0.1), rel=1e-4)
