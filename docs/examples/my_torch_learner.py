"""A learning team in torch: a one-step actor-critic, for Box observations and Discrete actions.

marl-run env=tag team=custom team.algorithm=my_torch_learner:ActorCritic team@blue=dqn
"""

import torch
from torch import nn

import runner


class ActorCritic:
    def __init__(self, context: runner.Context, lr: float = 3e-3, gamma: float = 0.9):
        self.context, self.gamma, spec = context, gamma, context.spec
        sizes = spec.observation_space.shape[0], spec.action_space.n + 1  # scores, then a value
        self.net = nn.Sequential(nn.Linear(sizes[0], 64), nn.Tanh(), nn.Linear(64, sizes[1]))
        self.optimizer = torch.optim.Adam(self.net.parameters(), lr)
        self.ledger, self.closed = runner.Ledger(context.copies * len(spec.agents)), None

    def think(self, seen):
        obs, legal = map(torch.tensor, seen)
        outputs = self.net(obs.float())
        scores = outputs[:, :-1].masked_fill(~legal, -1e9)
        return torch.distributions.Categorical(logits=scores), outputs[:, -1]

    @torch.no_grad()
    def act(self, view):
        policy, _ = self.think(by_lane(view))
        actions = (policy.mode if self.context.mode == "greedy" else policy.sample()).numpy()
        self.ledger.open(view.acts, by_lane(view), actions)
        return actions.reshape(view.acts.shape)

    def observe(self, outcome):
        self.closed = self.ledger.close(outcome, by_lane(outcome.view), self.gamma)

    def learn(self, clock):
        if (closed := self.closed) is None:
            return None
        policy, value = self.think(closed.seen)
        ahead = torch.tensor(closed.discount) * self.think(closed.next)[1].detach()
        error = torch.tensor(closed.reward) + ahead - value
        loss = (
            error.square() - error.detach() * policy.log_prob(torch.tensor(closed.chosen))
        ).mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return {"loss": loss}

    def weights(self):
        return {name: tensor.numpy() for name, tensor in self.net.state_dict().items()}

    def load_weights(self, weights):
        self.net.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})


def by_lane(view):
    """A row for each agent in each copy."""
    return view.obs.reshape(view.acts.size, -1), view.legal.reshape(view.acts.size, -1)
