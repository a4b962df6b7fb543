"""QPLEX (Wang et al. 2021): Q-learning with a duplex duelling mixer.

Agent i has the value V_i = max Q_i, and the advantage A_i = Q_i - V_i, which is at most 0. The
team's advantage is a sum of theirs, with positive weights that depend on the joint action. So the
agents' best actions are the team's best (IGM), but its value need not be monotonic in theirs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from runner.algorithms.q_learning import QLearning
from runner.config.needs import Needs, needs_learning
from runner.config.ranges import NonNegative
from runner.core.errors import ParamError
from runner.learn import Batch, ValueBased, each_group

TINY = 1e-10  # keeps weights above 0


class QPLEX(QLearning):
    """QPLEX (Wang et al. 2021): `QLearning` with a duplex duelling mixer."""

    @dataclass(frozen=True)
    class Params(QLearning.Params):
        margin: NonNegative

        NEEDS: ClassVar[Needs] = (needs_learning("margin mixer_width mixer_hidden"),)

        def __post_init__(self) -> None:
            if self.mixer != "qplex":
                raise ParamError("mixer", "should be qplex. For another mixer, use team=qmix")

    params: Params
    label = "QPLEX"

    def make_mixer(self) -> nn.Module:
        """Return the duplex duelling mixer, which has `mixer_width` attention heads."""
        return DuplexDuellingMixer(self, heads=self.params.mixer_width, margin=self.params.margin)

    def action_value(
        self, batch: Batch, q_values: Sequence[Tensor], action: Any, target: bool = False
    ) -> Tensor:
        """`[N]`: Q_tot(s, a), from the agents' values and advantages, and their joint action."""
        q = self.agent_values(batch, q_values, action)
        v = self.agent_values(batch, q_values, self.greedy(q_values))
        mixer = (self.target_networks if target else self.networks)["mixer"]
        return mixer(q, q - v, batch.joint_state, self._one_hot(batch, action))

    def _one_hot(self, batch: Batch, action: Any) -> Tensor:
        """The joint action, `[N, F]`, with zeros for the dead and off turn."""
        parts = []
        groups = zip(self.actors, each_group(action), batch.from_team(batch.acts), strict=True)
        for actor, taken, acts in groups:
            one_hot = actor.masker.one_hot(taken.discrete)
            parts.append((one_hot * acts[..., None]).flatten(1))
        return torch.cat(parts, 1)


class DuplexDuellingMixer(nn.Module):
    def __init__(self, team: ValueBased, heads: int, margin: float) -> None:
        super().__init__()
        agents = sum(len(group.agents) for group in team.groups)
        joint_action_size = sum(len(group.agents) * group.actions.width for group in team.groups)
        self.margin = margin
        self.sizes = [agents, 1, agents * heads, heads]
        self.of_state = team.make_state_network(sum(self.sizes))
        self.of_action = team.make_state_network(agents * heads, appended=joint_action_size)

    def forward(self, q: Tensor, advantage: Tensor, state: Any, action: Tensor) -> Tensor:
        """Q_tot `[N]`, from the agents' Q_i and A_i, `[N, A]`, and their one-hot joint action.

        Transformation: Q_i <- w_i(s) Q_i + b_i(s), and A_i <- w_i(s) A_i, with w_i > 0
        Attention:      lambda_i(s, a) = sum_k lambda_ik(s, a) phi_ik(s) upsilon_k(s) > 0
        Mixing:         Q_tot = sum_i Q_i + sum_i (lambda_i(s, a) - 1) A_i

        As in the paper's implementation, the second sum trains only lambda. `b` is sum_i b_i.

        The paper has no `margin`, which lambda_i also multiplies where A_i < 0. Without it, an
        action that nearly ties with the agent's best cannot be much worse for the team. The errors
        from that push it back down, so a better action may never overtake a worse one.
        """
        w, b, phi, upsilon = self.of_state.outputs(state).split(self.sizes, 1)
        w = w.abs() + TINY
        q, advantage = w * q, w * advantage

        gates = self.of_action.outputs(state, action).sigmoid() * phi.sigmoid()
        by_head = gates.view(*q.shape, -1) * upsilon.abs()[:, None]  # [N, A, heads]
        lambdas = by_head.sum(2) + TINY

        margin = self.margin * (advantage < 0)
        correction = (lambdas - 1) * advantage.detach() - lambdas * margin
        return q.sum(1) + b[:, 0] + correction.sum(1)
