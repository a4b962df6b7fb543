"""Stored policies with random weights, made without a run."""

from pathlib import Path

import numpy as np
import torch

from runner import Context, Spec
from runner.config.imports import resolve
from runner.config.options import TeamOptions
from runner.config.params import Section, build
from runner.nets import Normalizer
from runner.state.snapshot import Snapshot
from runner.storage.policies import policy_origin, write_policy
from tests.fakes.harness import defaults


def alike(observation_space, action_space, agents=3, entities=None):
    """The spec of agents with equal spaces."""
    ids = [f"bot_{number}" for number in range(agents)]
    spaces = dict.fromkeys(ids, observation_space), dict.fromkeys(ids, action_space)
    return Spec(*spaces, masked=True, entities=dict.fromkeys(ids, entities or {}))


def random_policy(option, spec, masked=True, **keys):
    """The file of a policy whose actions depend on all that it sees."""
    options, params = Section("team", defaults(option) | {"hidden": [8]} | keys).take(TeamOptions)
    torch.set_num_threads(1)  # as a run would
    rng = np.random.default_rng(0)
    team = build(resolve(options.algorithm, "team"), params, context=Context("red", spec, 1, rng))
    for module in team.networks.modules():
        if type(module) is Normalizer:
            module.update(torch.tensor(rng.normal(0.3, 2, (9, len(module.mean)))))
    for weights in team.networks.parameters():
        fan_in = weights.numel() / len(weights) if weights.ndim == 4 else 10
        weights.data += torch.tensor(rng.normal(0, fan_in**-0.5, weights.shape)).float()
    columns = tuple(range(len(spec.agents))) if masked else ()
    snapshot = Snapshot(
        options.algorithm,
        dict(params.values),
        team.weights(),
        "greedy",
        spec.describe(),
        masked_agents=columns,
    )
    write_policy(Path("policy"), snapshot, policy_origin("red", spec, steps=0))
    return "policy"
