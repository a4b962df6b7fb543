import numpy as np
import torch

from runner.nets.layers import Linear, by_agent, tanh
from runner.nets.normalizer import Normalizer

RANDOM = torch.Generator().manual_seed(0)


def test_each_row_goes_through_the_weights_of_its_own_agent():
    layer, agent = Linear(4, 2, sets=3, gain=1), torch.tensor([2, 0, 2, 2, 0])
    x = torch.randn(5, 4, generator=RANDOM)
    expected = torch.stack([row @ layer.weight[own] for row, own in zip(x, agent, strict=True)])
    torch.testing.assert_close(by_agent(layer, x, agent, 3), expected)


def test_the_quick_tanh_and_its_gradient_are_torchs():
    x = torch.linspace(-30, 30, 20000, requires_grad=True)
    torch.testing.assert_close(tanh(x), x.tanh(), atol=3e-7, rtol=0)
    (ours,), (torchs,) = (torch.autograd.grad((f(x) * x).sum(), x) for f in (tanh, torch.tanh))
    torch.testing.assert_close(ours, torchs)


def test_the_normalizer_standardises_the_tracked_features_over_all_batches():
    normalizer = Normalizer(np.array([True, False]))
    for batch in ([[2.0, 5], [4, 5], [4, 5]], [[4.0, 5], [5, 5], [5, 5], [7, 5], [9, 5]]):
        normalizer.update(torch.tensor(batch))  # mean 5, deviation 2
    torch.testing.assert_close(normalizer(torch.tensor([[9.0, 3]])), torch.tensor([[2.0, 3]]))
