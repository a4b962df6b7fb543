"""Mixers turn the values `[N, A]` of a team's agents into the team's value `[N]`.

The built-in ones rise with each agent's value, so each agent's best action is also the team's.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from runner.config.params import Section, build
from runner.core.annotations import signature
from runner.core.errors import ParamError, inside
from runner.core.observations import Encoded, ObservationCodec, feature_row
from runner.nets.encoders import EncoderName
from runner.nets.network import Network, NetworkParams, input_normalizer, users_module
from runner.nets.normalizer import INPUT_CLIP


def mixer_encoder(name: EncoderName) -> EncoderName:
    """A mixer's weights are for particular agents, so the state's agents are no set for it."""
    return "none" if name == "none" else "auto"


class StateNetwork(Network):
    """A feed-forward `Network` of the state, as in a mixer. `make_state_network` makes one."""

    def __init__(
        self,
        state_codecs: Sequence[ObservationCodec],
        outputs: int,
        hidden: tuple[int, ...],
        params: NetworkParams,
        appended: int = 0,
    ) -> None:
        encoder = mixer_encoder(params.encoder)
        params = replace(params, hidden=hidden, recurrent=False, network=None, encoder=encoder)
        super().__init__(state_codecs, outputs, 1, params, gain=0.3, appended=appended)

    def outputs(self, state: Encoded, appended: Tensor | None = None) -> Tensor:
        """`[N, outputs]`, for `batch.joint_state` and the further inputs `appended[N, F]`.

        It normalises the state, and takes `appended` as it is.
        """
        agent = torch.zeros(len(state.features), dtype=torch.long, device=state.features.device)
        inputs = self.prepare(state, agent)
        if appended is not None:
            inputs = inputs._replace(features=torch.cat([inputs.features, appended], 1))
        return self(inputs, agent)[0]


class VDNMixer(nn.Module):
    """The mixer of VDN (Sunehag et al. 2018): Q_tot is the sum of the agents' values."""

    def forward(self, values: Tensor, state: Encoded | None) -> Tensor:
        """`[N]`, from the agents' `values[N, A]`. It ignores the state."""
        return values.sum(1)


class QMIXMixer(nn.Module):
    """The mixer of QMIX (Rashid et al. 2018), which `ValueBased.make_mixer` makes.

        Q_tot = elu(values |W1| + b1) |w2| + b2

    One hypernetwork with the layers `hidden` makes W1, b1, w2 and b2 from the state. `width` is the
    size of the mixing layer.
    """

    def __init__(
        self,
        state_codecs: Sequence[ObservationCodec],
        agents: int,
        width: int,
        hidden: tuple[int, ...],
        params: NetworkParams,
    ) -> None:
        super().__init__()
        self.sizes = [agents * width, width, width, 1]
        self.network = StateNetwork(state_codecs, sum(self.sizes), hidden, params)

    def forward(self, values: Tensor, state: Encoded) -> Tensor:
        """`[N]`, from the agents' `values[N, A]` and `batch.joint_state`."""
        w1, b1, w2, b2 = self.network.outputs(state).split(self.sizes, 1)
        hidden = (values[..., None] * w1.abs().view(*values.shape, -1)).sum(1) + b1
        return (nn.functional.elu(hidden) * w2.abs()).sum(1) + b2[:, 0]


class UsersMixer(nn.Module):
    """`mixer=module:Class`. That module gets the state as normalised numbers `[N, S]`."""

    def __init__(
        self,
        reference: str,
        state_codecs: Sequence[ObservationCodec],
        agents: int,
        params: NetworkParams,
    ) -> None:
        super().__init__()
        if any(codec.images for codec in state_codecs):
            raise ParamError("mixer", "takes a state of numbers, but this one has images. Use qmix")
        self.normalizer = input_normalizer(feature_row(state_codecs), params)
        size, factory = len(self.normalizer.shift), users_module(reference, "mixer")
        _check_signatures(factory)
        with inside("mixer"):
            self.module = build(factory, Section("mixer", {}), agents=agents, state_size=size)
        rows = agents + 1  # so that no other axis has this length
        with torch.no_grad():
            mixed = self.module.eval()(torch.zeros(rows, agents), torch.zeros(rows, size))
        if not (isinstance(mixed, Tensor) and mixed.shape == (rows,)):
            raise ParamError("mixer", "should map values [N, A] and a state [N, S] to a tensor [N]")

    def forward(self, values: Tensor, state: Encoded) -> Tensor:
        features = self.normalizer(state.features).clamp(-INPUT_CLIP, INPUT_CLIP)
        return self.module(values, features.float())


def _check_signatures(mixer: type[nn.Module]) -> None:
    for name, parameter in signature(mixer).parameters.items():
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        is_required = parameter.default is parameter.empty and not is_variadic
        if is_required and name not in ("agents", "state_size"):
            raise ParamError(
                "mixer", f"needs {name}, but gets only agents and state_size. Give it a default"
            )
    try:
        signature(mixer.forward).bind("self", "values", "state")
    except TypeError:
        raise ParamError("mixer", "needs forward(self, values, state)") from None
