"""A learning team: tabular Q-learning, for Discrete observations and actions.

marl-run env=two_step team=custom team.algorithm=my_learner:Tabular flow.steps=20000
"""

import numpy as np

import runner


class Tabular:
    def __init__(
        self,
        context: runner.Context,
        lr: runner.Schedule = 0.1,
        epsilon: runner.Schedule = 0.2,
        gamma: float = 0.99,
    ):
        self.context, self.lr, self.epsilon, self.gamma = context, lr, epsilon, gamma
        spec = context.spec
        self.agents = len(spec.agents)
        self.q = np.zeros((self.agents, spec.observation_space.n, spec.action_space.n))
        # The ledger deals with turns, deaths and time-outs. It has a lane per copy and agent.
        self.ledger = runner.Ledger(context.copies * self.agents)
        self.closed = []

    def act(self, view):
        rng, values = self.context.rng, self.q[np.arange(self.agents), view.obs]
        if self.context.explore:
            wander = rng.random(view.acts.shape) < self.epsilon(self.context.clock)
            values = np.where(wander[..., None], rng.random(values.shape), values)
        actions = np.where(view.legal, values, -np.inf).argmax(-1)
        self.ledger.open(view.acts, by_lane(view), actions.ravel())
        return actions

    def observe(self, outcome):
        decisions = self.ledger.close(outcome, by_lane(outcome.view), self.gamma)
        if decisions is not None and self.context.learn:
            self.closed.append(decisions)

    def learn(self, clock):
        figures = []
        for decisions in self.closed:
            agent, (obs, legal) = decisions.lane % self.agents, decisions.next
            best = self.q[agent, obs].max(-1, where=legal, initial=self.q.min())
            cells = agent, decisions.seen[0], decisions.chosen
            error = decisions.reward + decisions.discount * best - self.q[cells]
            self.q[cells] += self.lr(clock) * error
            figures.append({"value_loss": np.mean(error**2)})
        self.closed.clear()
        return figures

    def weights(self):
        return {"q": self.q}

    def load_weights(self, weights):
        self.q = weights["q"]


def by_lane(view):
    return view.obs.ravel(), view.legal.reshape(view.acts.size, -1)
