"""A team's view as rows of numbers, one for each lane."""

from typing import NamedTuple

import numpy as np

from runner.core.observations import ObservationCodec
from runner.core.spec import Spec
from runner.core.trees import Array, Tree
from runner.core.view import View


class Seen(NamedTuple):
    """What the lanes of one group see. Lane `copy * A + agent` is a row of each array."""

    obs: Tree  # [L, F]
    legal: Tree  # [L, K], or None in a game without masks
    state: Tree  # [L, S], or None if no central critic wants it


class Senses:
    """With `central`, it adds the game's state, or else the joined observations of the team."""

    def __init__(self, spec: Spec, central: bool = False) -> None:
        self.spec, self.central = spec, central
        self._state = None if spec.state_space is None else ObservationCodec(spec.state_space)

    @property
    def measured_state(self) -> Array:
        """Like `ObservationCodec.measured`, for the features of the state."""
        if self._state is not None:
            return self._state.measured
        groups = self.spec.groups
        return np.concatenate([np.tile(g.observations.measured, len(g.agents)) for g in groups])

    def __call__(self, view: View) -> list[Seen]:
        spec, copies = self.spec, len(view.acts)
        features = [
            group.observations.encode(obs, copies * len(group.agents))
            for group, obs in zip(spec.groups, spec.split(view.obs), strict=True)
        ]
        state = self._encode_state(view, features) if self.central else None
        seen = []
        for group, obs, legal in zip(spec.groups, features, spec.split(view.legal), strict=True):
            masked = spec.masked and group.actions.width
            mask = group.actions.flat_mask(legal).reshape(len(obs), -1) if masked else None
            seen.append(
                Seen(obs, mask, state if state is None else state.repeat(len(group.agents), 0))
            )
        return seen

    def _encode_state(self, view: View, features: list[Array]) -> Array:
        copies = len(view.acts)
        if self._state is not None:
            return self._state.encode(view.state, copies)
        living = [
            obs * view.alive[:, group.columns].reshape(-1, 1)
            for group, obs in zip(self.spec.groups, features, strict=True)
        ]
        return np.concatenate([obs.reshape(copies, -1) for obs in living], axis=1)
