import numpy as np
import pytest
import torch

from runner import RunError
from runner.nets.bins import Bins
from runner.nets.layers import GRU, MLP, Linear, PerAgent, by_agent, layer_stack
from runner.nets.normalizer import Normalizer

RANDOM = torch.Generator().manual_seed(0)


def test_each_row_goes_through_the_weights_of_its_own_agent():
    layer, agent = Linear(4, 2, sets=3, gain=1), torch.tensor([2, 0, 2, 2, 0])
    x = torch.randn(5, 4, generator=RANDOM)
    expected = torch.stack([row @ layer.weight[index] for row, index in zip(x, agent, strict=True)])
    torch.testing.assert_close(by_agent(layer, x, agent, 3), expected)


def test_the_normalizer_standardises_the_tracked_features_over_all_batches():
    normalizer = Normalizer(np.array([True, False]))
    for batch in ([[2.0, 5], [4, 5], [4, 5]], [[4.0, 5], [5, 5], [5, 5], [7, 5], [9, 5]]):
        normalizer.update(torch.tensor(batch))  # mean 5, deviation 2
    torch.testing.assert_close(normalizer(torch.tensor([[9.0, 3]])), torch.tensor([[2.0, 3]]))


def test_no_gradient_passes_through_the_normalizers_statistics():
    normalizer, x = Normalizer(1), torch.tensor([[1.0], [5.0]], requires_grad=True)
    normalizer.update(x)  # mean 3, deviation 2
    (gradient,) = torch.autograd.grad(normalizer(x).sum(), x)
    torch.testing.assert_close(gradient, torch.full((2, 1), 0.5))


@pytest.mark.parametrize("shape", [(3,), (4, 1)])
def test_the_normalizer_refuses_rows_of_another_size(shape):
    with pytest.raises(RunError, match=r"rows \[..., 3\]"):
        Normalizer(3).update(torch.ones(shape))


def test_bins_share_a_bounded_value_between_its_two_nearest_points():
    bins = Bins(np.array([True, False]), np.array([2.0, 0]), np.array([6.0, 1]), 3)
    shares = bins(torch.tensor([[2.0, 9], [4, 9], [5.5, 9], [7, 9]]))
    assert shares.tolist() == [[1, 0, 0], [0, 1, 0], [0, 0.25, 0.75], [0, 0, 1]]


def test_the_gru_is_torchs_on_sequences_of_different_lengths():
    gru, reference = GRU(4, sets=1), torch.nn.GRU(4, 4)
    for layer, name in [(gru.input_gates, "ih_l0"), (gru.hidden_gates, "hh_l0")]:
        layer.weight.data = getattr(reference, f"weight_{name}").data.T
        layer.bias.data = getattr(reference, f"bias_{name}").data
    x, memory = torch.randn(2, 6, 4, generator=RANDOM)
    packed = torch.nn.utils.rnn.PackedSequence(x, torch.tensor([3, 2, 1]))
    expected = reference(packed, memory[None, :3])[0].data
    torch.testing.assert_close(gru(torch.zeros(6), x, memory, [3, 2, 1]), expected)


@pytest.mark.parametrize("sets", [1, 2])
def test_the_gru_has_true_gradients_and_stands_still_where_nobody_acts(sets):
    gru, agent = GRU(3, sets).double(), torch.tensor([0, 1, 0, 0, 1, 0]) % sets
    x, memory = (torch.randn(n, 3, generator=RANDOM).double().requires_grad_() for n in (6, 3))
    acts = torch.tensor([True, False, True, False, True, True])

    def through(x, memory, *weights):
        return gru(agent, x, memory, [3, 2, 1], acts)

    after = through(x, memory)
    torch.testing.assert_close(after[[1, 3]], torch.stack([memory[1], after[0]]))
    assert torch.autograd.gradcheck(through, (x, memory, *gru.parameters()))


def test_modules_that_are_kept_apart_give_their_rows_back_in_order():
    apart, agent = PerAgent(lambda: torch.nn.Linear(4, 2), 3), torch.tensor([2, 0, 2, 0, 0])
    x = torch.randn(5, 4, generator=RANDOM)
    expected = torch.stack([apart.sets[index](row) for row, index in zip(x, agent, strict=True)])
    torch.testing.assert_close(apart(agent, x), expected)


@pytest.mark.parametrize("sets", [1, 2])
def test_layer_norm_standardises_the_units_before_the_activation(sets):
    mlp = MLP([1, 4], "relu", sets, layer_norm=True)
    mlp.layers[0].weight.data[:] = torch.tensor([0.0, 2, 2, 8])  # mean 3, deviation 3
    mlp.layers[0].bias.data[:] = 5
    outputs = mlp(torch.tensor([0, sets - 1]), torch.tensor([[10.0], [-1]]))
    torch.testing.assert_close(outputs, torch.tensor([[0, 0, 0, 5], [3, 1, 1, 0]]) / 3)
    assert layer_stack(mlp) is None  # the kernel has no LayerNorm
