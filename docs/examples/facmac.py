"""Factored multi-agent centralised policy gradients (Peng et al. 2021).

The critic is Q_tot = g(s, Q_1(tau_1, u_1), ..., Q_n(tau_n, u_n)), where g is QMIX's mixer. All
actors climb Q_tot together, each at the action that its present policy takes. Discrete actions
get their gradient from a straight-through Gumbel-softmax.

Unlike the paper, exploration noise comes before the tanh, discrete actions have n-step targets in
place of TD(lambda), and a recurrent Q_i reads its actor's hidden state. The critic sees no images.

marl-run env=spread env.continuous=true team=off_policy team.algorithm=facmac:FACMAC team.gamma=0.85
"""

from dataclasses import dataclass

import torch
from torch import nn

import runner
from runner.learn import DifferentiableActor, OffPolicy
from runner.nets import Action, ActionDistribution, Normalizer


def mlp(inputs, width, outputs):
    return nn.Sequential(
        nn.Linear(inputs, width),
        nn.ReLU(),
        nn.Linear(width, width),
        nn.ReLU(),
        nn.Linear(width, outputs),
    )


class NoisyActor(DifferentiableActor):
    def __init__(self, network, actions, noise):
        super().__init__(network, actions)
        self.noise = noise

    def sample(self, outputs, legal, rng, mode):
        """It explores by its softmax, and by Gaussian noise on continuous actions."""
        discrete = ActionDistribution(self.logits(outputs, legal)).sample(rng).discrete
        mean = self.mean(outputs)
        noise = mean.new_tensor(rng.normal(0, self.noise, mean.shape))
        return Action(discrete, self.squash(mean + noise))


class Mixer(nn.Module):
    def __init__(self, agents, state_size, width):
        super().__init__()
        self.sizes = [agents * width, width, width, 1]
        self.hypernetwork = mlp(state_size, 64, sum(self.sizes))

    def forward(self, utilities, state):
        """Q_tot = elu(Q |W1| + b1) |w2| + b2, from `[N, A]` and `[N, S]` to `[N]`."""
        w1, b1, w2, b2 = self.hypernetwork(state).split(self.sizes, dim=1)
        w1 = w1.unflatten(1, (utilities.shape[1], -1))
        hidden = nn.functional.elu((utilities[..., None] * w1.abs()).sum(1) + b1)
        return (hidden * w2.abs()).sum(1) + b2[:, 0]


class FACMAC(OffPolicy):
    @dataclass(frozen=True)
    class Params(OffPolicy.Params):
        noise: float = 0.2  # its standard deviation
        output_penalty: float = 0.01  # keeps tanh and softmax from saturating
        critic_width: int = 64
        mixer_width: int = 32

    joint = True

    def make_actor(self, group):
        actions = self.groups[group].actions
        network = self.make_network(group, actions.width + actions.continuous_size, gain=0.01)
        return NoisyActor(network, actions, self.params.noise)

    def setup(self):
        super().setup()
        group, *others = self.groups
        if others:
            raise runner.InputError("FACMAC needs agents with equal spaces.")
        agents = len(group.agents)
        history_size = self.obs_sizes[0] + self.actors[0].memory_size
        action_size = group.actions.width + group.actions.continuous_size
        utility = mlp(history_size + action_size + agents, self.params.critic_width, 1)
        mixer = Mixer(agents, self.state_size, self.params.mixer_width)
        self.networks.update({"utility": utility, "mixer": mixer})
        self.networks["obs_normalizer"] = Normalizer(self.obs_sizes[0])
        self.networks["state_normalizer"] = Normalizer(self.state_size)
        self.actor_optimizer = self.make_optimizer(self.live_policy)
        # With the policy, since a recurrent critic also trains the GRU that it reads.
        self.critic_optimizer = self.make_optimizer(utility, mixer, self.live_policy)
        self.make_targets("policy", "utility", "mixer")

    def update_normalizers(self, batch):
        super().update_normalizers(batch)
        self.networks["obs_normalizer"].update(batch.obs[batch.acts])
        self.networks["state_normalizer"].update(batch.state)

    def update(self, batch):
        td_error = self.td_error(batch)
        critic_loss = (batch.as_team().weight * td_error.square()).mean()
        self.critic_optimizer.step(critic_loss)
        actor_loss = self.actor_loss(batch)
        self.actor_optimizer.step(actor_loss)
        self.log("value_loss", critic_loss)
        self.log("actor_loss", actor_loss)
        return td_error

    def td_error(self, batch):
        """Q_tot(tau, u, s) - y, `[N]`. By the targets, y = r + gamma Q_tot(tau', mu(tau'), s')."""
        with torch.no_grad():
            (outputs,) = batch.next.forward(self.target_networks["policy"].actors)
            action = self.mu(batch.next, outputs.values)
            history = self.history(batch.next, outputs)
            next_value = self.q_tot(self.target_networks, batch.next, history, action)
        (outputs,) = batch.forward(self.actors)
        one_hot = self.actors[0].masker.one_hot(batch.action.discrete)
        action = torch.cat([one_hot, batch.action.continuous], -1)
        value = self.q_tot(self.networks, batch, self.history(batch, outputs), action)
        team = batch.as_team()
        return value - (team.reward + team.discount * next_value)

    def actor_loss(self, batch):
        """-Q_tot(tau, mu(tau), s). No agent's action is taken from the replay buffer."""
        (outputs,) = batch.forward(self.actors)
        history = self.history(batch, outputs).detach()
        value = self.q_tot(self.networks, batch, history, self.mu(batch, outputs.values))
        penalty = batch.mean(outputs.values.square().mean(-1))
        return -value.mean() + self.params.output_penalty * penalty

    def mu(self, batch, outputs):
        """The actions with a gradient, `[N, A, K + C]`: one-hot choices, then continuous ones."""
        (actor,) = self.actors
        choices = nn.functional.gumbel_softmax(actor.logits(outputs, batch.legal), hard=True)
        return torch.cat([actor.masker.flatten(choices), actor.squash(actor.mean(outputs))], -1)

    def history(self, batch, outputs):
        """tau: each agent's observation, and its hidden state if it is recurrent."""
        obs = self.networks["obs_normalizer"](batch.obs).clamp(-10, 10)
        return torch.cat([obs, outputs.memory], -1) if self.params.recurrent else obs

    def q_tot(self, networks, batch, history, action):
        """`[N]`. An agent that is dead or off turn has the utility 0."""
        rows, agents = batch.acts.shape
        identity = torch.eye(agents, device=self.device).expand(rows, -1, -1)
        utilities = networks["utility"](torch.cat([history, action, identity], -1))[..., 0]
        state = self.networks["state_normalizer"](batch.state).clamp(-10, 10)
        return networks["mixer"](utilities * batch.acts, state)
