"""QTRAN-base: learning to factorise with transformation (Son et al. 2019).

An unrestricted Q_jt(tau, u) learns from TD errors. The agents' sum Q'_jt = sum_i Q_i(tau_i, u_i) is
fitted so that Q'_jt - Q_jt + V_jt is 0 at their greedy action, and at least 0 at any other. Their
greedy action is then also the best one of Q_jt.

Unlike the paper, Q_jt and V_jt share no layers with feed-forward agents: they read the state, and
the hidden states of recurrent agents. It also has the departures of `vdn`.

marl-run env=climbing team=vdn team.algorithm=qtran:QTRAN team.epsilon=1 flow.steps=10000
"""

from dataclasses import dataclass

import torch

from runner import Need
from runner.algorithms import QLearning
from runner.learn import each_group


class QTRAN(QLearning):
    @dataclass(frozen=True)
    class Params(QLearning.Params):
        opt_weight: float = 1.0  # lambda_opt
        nopt_weight: float = 1.0  # lambda_nopt

        # These are the hidden layers of Q_jt and V_jt, so the key matters without mixer=qmix.
        NEEDS = (Need("mixer_hidden", "nothing", lambda params, team: True),)

        def __post_init__(self):
            super().__post_init__()
            if self.mixer != "vdn":
                raise ValueError("QTRAN sums its agents' values, so it needs mixer=vdn.")

    def make_extra_networks(self):
        memory_size = choices = 0
        for group, actor in zip(self.groups, self.actors, strict=True):
            memory_size += len(group.agents) * actor.memory_size
            choices += len(group.agents) * group.actions.width
        return {
            "q_jt": self.make_state_network(1, appended=memory_size + choices),
            "v_jt": self.make_state_network(1, appended=memory_size),
        }

    def update(self, batch):
        q_values = self.q_values(batch)
        greedy = self.greedy(q_values)
        q_jt = self.q_jt(batch, batch.action, self.networks)
        v_jt = self.v_jt(batch)
        with torch.no_grad():
            target = self.target(batch)
            greedy_q_jt = self.q_jt(batch, greedy, self.networks)

        td_error = q_jt - target
        opt_error = self.action_value(batch, q_values, greedy) - greedy_q_jt + v_jt
        nopt_error = self.action_value(batch, q_values, batch.action) - q_jt.detach() + v_jt

        weight = batch.as_team().weight  # of prioritised replay
        td_loss = (weight * td_error.square()).mean()
        opt_loss = (weight * opt_error.square()).mean()
        nopt_loss = (weight * nopt_error.clamp(max=0).square()).mean()
        self.optimizer.step(
            td_loss + self.params.opt_weight * opt_loss + self.params.nopt_weight * nopt_loss
        )
        self.log("td_loss", td_loss)
        self.log("opt_loss", opt_loss)
        self.log("nopt_loss", nopt_loss)
        return td_error

    def target(self, batch):
        """y = r + gamma Q_jt(tau', greedy u') by the target network, `[N]`."""
        greedy = self.greedy(self.q_values(batch.next, target=not self.params.double))
        team = batch.as_team()
        return team.reward + team.discount * self.q_jt(batch.next, greedy, self.target_networks)

    def q_jt(self, batch, action, networks):
        """Q_jt(tau, u), `[N]`."""
        one_hots = [
            actor.masker.one_hot(chosen.discrete)
            for actor, chosen in zip(self.actors, each_group(action), strict=True)
        ]
        inputs = torch.cat([self.memory_of(batch, networks), concatenate(batch, one_hots)], 1)
        return networks["q_jt"].outputs(batch.joint_state, inputs)[:, 0]

    def v_jt(self, batch):
        """V_jt(tau), `[N]`."""
        memory = self.memory_of(batch, self.networks)
        return self.networks["v_jt"].outputs(batch.joint_state, memory)[:, 0]

    def memory_of(self, batch, networks):
        """All agents' hidden states in one row, which is empty unless they are recurrent."""
        if not self.params.recurrent:
            return torch.zeros(len(batch), 0, device=self.device)
        outputs = batch.forward(networks["policy"].actors)
        return concatenate(batch, [group.memory for group in outputs])


def concatenate(batch, by_group):
    """Each group's `[N, agents, X]` in one row, with zeros for agents that are dead or off turn."""
    pairs = zip(by_group, batch.from_team(batch.acts), strict=True)
    return torch.cat([(values * acts[..., None]).flatten(1) for values, acts in pairs], 1)
