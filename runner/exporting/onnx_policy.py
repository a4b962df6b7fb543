"""Makes the checked ONNX model of a stored policy, or refuses with the reason."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import onnx
import torch

from runner.core.context import Context
from runner.core.errors import InputError, suggest
from runner.core.spec import Spec
from runner.exporting.check import MismatchError, check, model_inputs
from runner.exporting.metadata import with_metadata
from runner.exporting.model import GreedyModel, decides_jointly
from runner.exporting.samples import random_view
from runner.exporting.tracing import Trace, kernels_off, trace
from runner.inference.standalone import restore_outside_game, spec_of
from runner.learn.policy import NeuralPolicy
from runner.planning.planner import Planner
from runner.populations.mixture import flatten_mixture
from runner.state.snapshot import PolicyTeam, Snapshot
from runner.storage.policies import StoredPolicy

TRACED_COPIES = 3
INSTEAD = "runner.load_policy and marl-serve play it"


class Exported(NamedTuple):
    serialized: bytes
    model: GreedyModel
    checked: int  # the number of observations on which it has matched the policy
    warnings: list[str]


def export(stored: StoredPolicy, agent: str | None = None, legal: bool | None = None) -> Exported:
    """Trace and check the model of a stored policy, or raise an `InputError` with the reason.

    `agent` picks one of several groups. `legal` is whether the model takes action masks. By
    default it does if the policy met any in training.
    """
    source = stored.snapshot.source
    spec = spec_of(stored)
    stored = stored._replace(snapshot=_only_member(stored.snapshot))
    context = Context(stored.origin.get("team", "red"), spec, 1, np.random.default_rng(0))
    policy = _network_policy(stored.snapshot, context)
    group = _group_of(agent, spec, policy, source)

    warnings = []
    if legal is None:
        legal = bool(set(stored.snapshot.masked_agents) & set(spec.groups[group].columns))
        if stored.origin.get("masks_unknown") and spec.groups[group].actions.width:
            legal = True
            warnings.append(
                "This policy's file is too old to say whether its game has action masks, so the "
                "model takes `legal`. If the game has none, add --no-legal."
            )
    try:
        model = GreedyModel(policy, group, legal)
    except InputError as error:
        raise _refusal(source, f"{error}. Rename one") from None
    traced = _traced(model, source)
    result = with_metadata(traced.model, model, stored)
    suspects = "; ".join(traced.constants)
    try:
        onnx.checker.check_model(result)
        serialized = result.SerializeToString()
        with kernels_off():  # the tests hold them to torch, and they may take long to compile
            checked = check(serialized, model, context)
    except Exception as error:  # onnxruntime's errors have no base class of their own
        fault = error if isinstance(error, MismatchError) else f"it fails with {_brief(error)}"
        advice = INSTEAD
        if suspects:
            advice = f"A tensor becomes a Python value, and so a constant, in {suspects}"
        raise _refusal(source, f"its model does not play as it does: {fault}. {advice}") from error
    if suspects:
        warnings.append(
            f"A tensor becomes a Python value in {suspects}. The model has that as a constant, so "
            "it is right only if no result depends on it, as with an assertion."
        )
    return Exported(serialized, model, checked, warnings)


def _only_member(snapshot: Snapshot) -> Snapshot:
    members = flatten_mixture(snapshot)
    if len(members) > 1:
        raise _refusal(
            snapshot.source,
            f"it draws one of {len(members)} policies for each episode. Export those, which are "
            f"under the run's pool/. {INSTEAD} whole",
        )
    return replace(members[0][1], masked_agents=snapshot.masked_agents)


def _network_policy(snapshot: Snapshot, context: Context) -> NeuralPolicy:
    team = restore_outside_game(snapshot, context)
    policy = team.policy() if isinstance(team, PolicyTeam) else None
    if isinstance(policy, Planner):
        reason = "it plans each action by a search, and no network gives it"
        raise _refusal(snapshot.source, f"{reason}. {INSTEAD}")
    if not isinstance(policy, NeuralPolicy):
        name = snapshot.algorithm.rpartition("->")[2]
        reason = f"{name} does not act by the networks of a learner on runner.learn"
        raise _refusal(snapshot.source, f"{reason}. {INSTEAD}")
    if any(weights.isnan().any() for weights in policy.state_dict().values()):
        raise _refusal(snapshot.source, "it has weights that are NaN. Pick an earlier policy")
    return policy


def _group_of(agent: str | None, spec: Spec, policy: NeuralPolicy, source: str) -> int:
    if len(spec.groups) > 1 and decides_jointly(policy):
        reason = "its agents decide together, but differ in their spaces, so no array holds them"
        raise _refusal(source, f"{reason}. {INSTEAD}")
    if agent is None and len(spec.groups) > 1:
        flags = ", then ".join(f"--agent {group.agents[0]}" for group in spec.groups)
        raise InputError(
            f"{source} has {len(spec.groups)} groups of agents with different spaces, and a model "
            f"has the spaces of one. Export each to a file of its own: {flags}."
        )
    for index, group in enumerate(spec.groups):
        if agent is None or agent in group.agents:
            return index
    agents = map(str, spec.agents)
    raise InputError(f"--agent {agent} is no agent of this policy. {suggest(str(agent), agents)}")


def _traced(model: GreedyModel, source: str) -> Trace:
    view = random_view(model, TRACED_COPIES, True, np.random.default_rng(1))
    inputs = [torch.from_numpy(array) for array in model_inputs(model, view, None).values()]
    try:
        return trace(model, inputs, len(model.outputs))
    except Exception as error:  # of torch, or of a user's network
        raise _refusal(
            source, f"torch fails to trace it, with {_brief(error)}. {INSTEAD}"
        ) from error


def _brief(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:300].rstrip('.')}"


def _refusal(source: str, reason: str) -> InputError:
    return InputError(f"{source} cannot be exported: {reason}.")
