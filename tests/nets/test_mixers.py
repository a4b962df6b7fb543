import pytest
import torch

from runner.core.observations import Encoded
from tests.fakes.harness import BRIEF, train


def test_qmix_by_hand_and_that_it_rises_with_every_value():
    mixer = train(f"env=two_step team=qmix team.mixer_width=1 {BRIEF}")["red"].learner.mixer
    values, state = torch.randn(99, 2, requires_grad=True), Encoded(torch.randn(99, 3))
    mixer(values, state).sum().backward()
    assert (values.grad > 0).all()
    mixer.network.head.weight.data.zero_()
    mixer.network.head.bias.data = torch.tensor([2.0, -3, 1, -4, 5])  # W1, b1, w2, b2
    mixed = mixer(torch.tensor([[1.0, 2], [-1, 0]]), Encoded(torch.zeros(2, 3)))
    assert mixed.ravel().tolist() == pytest.approx([41, 2.471518])  # 4 * (1 / e - 1) + 5
