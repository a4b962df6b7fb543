"""A team's model of its game: dynamics, rewards, terminations, turns and action masks."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import torch
from annotated_types import Ge, Lt
from torch import Tensor, nn

from runner.config.imports import is_reference, resolve
from runner.config.params import Section, build, with_config_keys
from runner.config.ranges import Few
from runner.core.clock import Clock
from runner.core.context import Context
from runner.core.errors import InputError, ParamError, inside
from runner.core.protocols import Metrics, Weights
from runner.core.stored import stored
from runner.core.trees import Array, gather, some
from runner.nets.devices import tensors, to_numpy
from runner.nets.network import seeded
from runner.planning.dynamics import Dynamics, Setting
from runner.planning.experience import Experience, Transitions
from runner.planning.regressor import Regressor, RegressorParams
from runner.planning.rewards import REWARD_MODELS
from runner.planning.user_models import Known, UserFunction
from runner.planning.vectors import JointSpaces, ModelState


@dataclass(frozen=True)
class ModelParams(RegressorParams):
    algorithm: str
    reward: str
    termination: str
    propagation: Literal["mean", "random"]
    holdout: Annotated[float, Ge(0), Lt(1)]
    error_steps: Few

    def __post_init__(self) -> None:
        options = {"reward": ["auto", *REWARD_MODELS], "termination": ["auto", "network"]}
        for name, allowed in options.items():
            value = getattr(self, name)
            if value not in allowed and not is_reference(value):
                raise ParamError(name, f"should be {', '.join(allowed)} or a module:function")


class Prediction(NamedTuple):
    """The result of one model step from N states."""

    next_state: ModelState
    reward: Array  # [N, W]
    continuation: Array | float  # [N]: the weight of later rewards; 0 where the team has ended


@stored("model", networks="parts", optimizers="optimizers")
class Model:
    """Predicts the next state and the rewards from a state and a joint action.

    Its `parts` are these modules, and the buffer `fits`, which counts the calls of `fit`:

        dynamics    the next x
        endings     each agent's probability of having ended, then that of not acting next
        reward      the rewards, unless a user's function gives them
        forbidden   each discrete choice's probability of being illegal, in a game with masks
    """

    architecture_keys = ("algorithm", "hidden", "activation", "reward")  # as a `NeuralTeam`'s

    def __init__(self, context: Context, values: Mapping[str, Any]) -> None:
        self.joint = JointSpaces(context)
        self.device = context.device
        section = Section("model", values)
        # A frozen planner samples when it plays, and must sample the same however it was built.
        rng = context.rng if context.learn else deepcopy(context.rng)
        with inside("model"), with_config_keys(section), seeded(rng):
            self.params, dynamics_section = section.take(ModelParams)
            setting = Setting(self.joint, self.params, self.device)
            factory = resolve(self.params.algorithm, "model.algorithm")
            built = build(factory, dynamics_section, context=context, setting=setting)
            self.dynamics = built if isinstance(built, Dynamics) else Known(setting, built)
            self.user_functions = self._find_user_functions(built, setting)
            self.parts: Any = self._build_parts(setting)
        self.parts.register_buffer("fits", torch.zeros((), dtype=torch.long))
        self.parts.to(self.device)
        self.optimizers = [
            module.optimizer for module in self.parts.modules() if isinstance(module, Regressor)
        ]

    def _find_user_functions(self, dynamics: Any, setting: Setting) -> dict[str, UserFunction]:
        """The `reward` and `termination` that the config names, or that the dynamics have."""
        agents = self.joint.agents
        functions = {}
        for name in ("reward", "termination"):
            value = getattr(self.params, name)
            if is_reference(value):
                function = resolve(value, f"model.{name}")
                functions[name] = UserFunction(function, name, name, setting, agents)
            elif value == "auto" and hasattr(dynamics, name):
                function = getattr(dynamics, name)
                functions[name] = UserFunction(function, "algorithm", name, setting, agents)
        return functions

    def _build_parts(self, setting: Setting) -> nn.ModuleDict:
        joint, params = self.joint, self.params
        endings = Regressor(joint.input_size, 2 * joint.agents, params, self.device, "bernoulli")
        parts = nn.ModuleDict({"dynamics": self.dynamics, "endings": endings})
        if "reward" not in self.user_functions:
            kind = self.dynamics.default_reward if params.reward == "auto" else params.reward
            parts["reward"] = REWARD_MODELS[kind](setting)
        if joint.masked:
            choices = joint.u.codec.width
            parts["forbidden"] = Regressor(joint.x.size, choices, params, self.device, "bernoulli")
        return parts

    @property
    def ready(self) -> bool:
        """Whether it has been fitted, or has dynamics and rewards that need no fitting."""
        return bool(self.parts.fits) or not (self.dynamics.learned or "reward" in self.parts)

    @property
    def expected_step_functions(self) -> list[UserFunction]:
        """The user's functions that `expected_step` calls."""
        functions = [self.dynamics.step] if isinstance(self.dynamics, Known) else []
        if "reward" in self.user_functions:
            functions.append(self.user_functions["reward"])
        return functions

    def expected_step(self, x: Tensor, u: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        """The expected next x, not projected onto its space, and the agents' mean reward `[N]`.

        This is the smooth function that LQR and iLQR differentiate.
        """
        next_x = self.dynamics(x, u, time)
        return next_x, self._reward(x, u, next_x).mean(1)

    @torch.inference_mode()
    def step(
        self,
        state: ModelState,
        action: Array,
        rng: np.random.Generator | None,
        member: int | None = None,
    ) -> Prediction:
        """Predict the result of the joint actions `action[N, U]`.

        It samples if `propagation` is random, there is an `rng`, and no `member` of the ensemble
        is named. Otherwise it gives the most likely result.
        """
        if self.params.propagation != "random" or member is not None:
            rng = None
        joint = self.joint
        action = joint.u.zero_inactive(action, state.acts)
        x, u, time = tensors((state.x, action, state.time), self.device)
        if rng is None:
            predicted = self.dynamics(x, u, time, member)
        else:
            predicted = self.dynamics.sample(x, u, time, rng)
        next_obs = joint.x.project(to_numpy(predicted.nan_to_num()), rng)
        next_x = tensors(next_obs, self.device)

        acts, ended, continuation = self._endings(state, x, u, next_x, rng)
        next_obs = joint.x.zero_inactive(next_obs, acts)
        legal = self._legal(next_obs) if joint.masked else None
        reward = to_numpy(self._reward(x, u, next_x))
        next_state = ModelState(next_obs, acts, ended, legal, state.time + 1)
        return Prediction(next_state, reward, continuation)

    def fit(self, data: Transitions, rng: np.random.Generator, clock: Clock) -> None:
        parts = self.parts
        if self.dynamics.learned and some(data.has_next):
            self.dynamics.fit(gather(data, np.flatnonzero(data.has_next)), rng, clock)
        if "reward" in parts:
            parts.reward.fit(data.inputs, data.reward, data.weight, rng, clock)
        ended = data.next_state.ended
        if "termination" in self.user_functions:
            ended = np.zeros_like(ended)
        endings = np.hstack([ended, ~data.next_state.acts])
        parts.endings.fit(data.inputs, endings, data.weight, rng, clock)
        if "forbidden" in parts:
            parts.forbidden.fit(data.state.x, ~data.state.legal, data.weight, rng, clock)
        parts.fits += 1

    def test(self, experience: Experience) -> Metrics:
        """Root mean square errors on held-out transitions: after one step, and after several."""
        metrics: dict[str, float] = {}
        if not self.ready:
            return metrics
        predicted_x = None
        for ahead, (data, continues) in enumerate(experience.to_test()):
            state = data.state
            if predicted_x is not None:
                state = state._replace(x=predicted_x[continues])
            prediction = self.step(state, data.u, rng=None)
            predicted_x = prediction.next_state.x
            if ahead == 0:
                metrics["reward_error"] = _rms(prediction.reward - data.reward)
            observed = data.next_state.acts[:, self.joint.x.owner] & data.has_next[:, None]
            if some(observed):
                metrics["model_error_ahead"] = _rms((predicted_x - data.next_state.x)[observed])
                metrics.setdefault("model_error", metrics["model_error_ahead"])
        return metrics

    def weights(self) -> Weights:
        """Its weights. A known model has none until it has learned endings and masks in a fit."""
        if self.ready and not self.parts.fits:
            return {}
        return {f"model.{name}": to_numpy(value) for name, value in self.parts.state_dict().items()}

    def load_weights(self, weights: Weights) -> None:
        if not weights and self.ready:
            return
        current = self.parts.state_dict()
        # Whether a game has masks is no part of its spaces, so either side may lack `forbidden`.
        # Unfitted, that part allows everything.
        loaded = {
            name: to_numpy(value)
            for name, value in current.items()
            if name.startswith("forbidden.")
        }
        for key, array in weights.items():
            name = key.removeprefix("model.")
            if key.startswith("model.") and (name in current or not name.startswith("forbidden.")):
                loaded[name] = array
        if _shapes(current) != _shapes(loaded):
            raise InputError(
                "Its weights do not fit this model. Pick the dynamics that learned them, with the "
                "same keys, or play them frozen with team=saved."
            )
        self.parts.load_state_dict(tensors(loaded, "cpu"))

    def _reward(self, x: Tensor, u: Tensor, next_x: Tensor) -> Tensor:
        if "reward" in self.user_functions:
            return self.user_functions["reward"](x, u, next_x)
        return self.parts.reward(torch.cat([x, u], 1))

    def _endings(
        self,
        state: ModelState,
        x: Tensor,
        u: Tensor,
        next_x: Tensor,
        rng: np.random.Generator | None,
    ) -> tuple[Array, Array, Array | float]:
        """Which agents act next, which have ended, and the continuation.

        Without sampling, the continuation is also scaled by the probability of not ending.
        """
        endings = self.parts.endings
        termination = self.user_functions.get("termination")
        if not (termination or endings.targets.shift.any()):  # no agent has ever ended or waited
            return ~state.ended, state.ended, 1.0
        end_probability, wait_probability = np.split(to_numpy(endings(torch.cat([x, u], 1))), 2, 1)
        if termination:
            end_probability = to_numpy(termination(x, u, next_x))
        end_probability = np.maximum(end_probability, state.ended)

        # One draw for all agents, so that those who end together in the game do so here.
        threshold = 0.5 if rng is None else rng.random((len(end_probability), 1))
        ended = end_probability > threshold
        wait_probability = np.where(ended, np.inf, wait_probability)
        likeliest_to_act = wait_probability == wait_probability.min(1, keepdims=True)
        acts = ~ended & ((wait_probability <= threshold) | likeliest_to_act)
        survival = 1 - end_probability.min(1) if rng is None else 1.0
        return acts, ended, ~ended.all(1) * survival

    def _legal(self, x: Array) -> Array:
        """The predicted mask `[N, K]`. Each discrete element keeps its likeliest legal choice."""
        codec = self.joint.u.codec
        illegal_probability = to_numpy(self.parts.forbidden(tensors(x, self.device)))
        return (illegal_probability < 0.5) | codec.one_hot(codec.best(-illegal_probability))


def _rms(errors: Array) -> float:
    return float(np.sqrt(np.square(errors, dtype=float).mean()))


def _shapes(weights: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(value.shape) for name, value in weights.items()}
