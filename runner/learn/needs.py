"""What the learners' keys need of a team's spaces and networks. See `config/needs.py`."""

from typing import Any

from torch import nn

from runner.config.needs import Need
from runner.core.actions import ActionCodec
from runner.core.annotations import signature
from runner.core.image_parts import can_be_image
from runner.core.observations import ObservationCodec
from runner.core.spaces import Layout
from runner.nets.encoders import GNN, Attention, Concentration, DeepSets
from runner.nets.layers import GRU, MLP, Linear
from runner.nets.network import Network

BUILT_IN_LAYERS = "the built-in hidden layers, or a network that takes `hidden`"


def needs_discrete_actions(keys: str) -> Need:
    def is_met(_: Any, team: Any) -> bool:
        return any(group.actions.width for group in team.context.spec.groups)

    return Need(keys, "discrete actions", is_met)


def needs_continuous_actions(keys: str) -> Need:
    def is_met(_: Any, team: Any) -> bool:
        return any(group.actions.continuous_size for group in team.context.spec.groups)

    return Need(keys, "continuous actions", is_met)


def takes_hidden(module: nn.Module) -> bool:
    """Whether any part of it is sized by the key `hidden`."""
    if any(isinstance(part, MLP) for part in module.modules()):
        return True
    classes = {type(part) for part in module.modules()}
    return any("hidden" in signature(cls.__init__).parameters for cls in classes)


def _has_activations(team: Any) -> bool:
    return team.communicates or _has_encoder(team) or _has_hidden_layers(team)


def _has_hidden_layers(team: Any) -> bool:
    return any(isinstance(part, MLP) and len(part.layers) for part in team.networks.modules())


def _shares_networks(team: Any) -> bool:
    return any(network.agents > network.sets for network in _networks(team))


def _shares_as_asked(params: Any, team: Any) -> bool:
    """False if `share=team` finds no layer that the team's groups could have in common."""
    if params.share != "team" or len(team.groups) == 1:
        return True
    parts = [part for network in _networks(team) for part in network.modules()]
    layers = [part for part in parts if isinstance(part, Linear | GRU)]
    return len(set(layers)) < len(layers)


def _has_wide_actions(team: Any) -> bool:
    return any(ActionCodec(group.action_space, True).wide.any() for group in team.groups)


def _has_bounded_actions(team: Any) -> bool:
    return any(group.actions.bounded.any() for group in team.groups)


def _has_gaussians(params: Any, team: Any) -> bool:
    if params.distribution == "gaussian":
        return any(group.actions.continuous_size for group in team.groups)
    return not all(group.actions.bounded.all() for group in team.groups)


def _observes_numbers(team: Any) -> bool:
    return any(codec.measured.any() for codec in _codecs(team))


def _observes_bounded_numbers(team: Any) -> bool:
    return any(codec.row.bounded.any() for codec in _codecs(team))


def _observes_images(team: Any) -> bool:
    return any(codec.images for codec in _codecs(team))


def _observes_image_shapes(team: Any) -> bool:
    """Whether it has a Box that could be read as an image."""
    leaves = [leaf for codec in _codecs(team) for leaf in Layout(codec.space).leaves]
    return any(can_be_image(leaf) for leaf in leaves)


def _has_encoder(team: Any, kind: Any = DeepSets | Attention | Concentration | GNN) -> bool:
    return any(isinstance(part, kind) for part in team.networks.modules())


def _networks(team: Any) -> list[Network]:
    return [part for part in team.networks.modules() if isinstance(part, Network)]


def _codecs(team: Any) -> list[ObservationCodec]:
    return [*team.encoder.codecs, *team.encoder.state_codecs]


# Of the keys of every `NeuralTeam`.
NETWORK_NEEDS = (
    Need("hidden", BUILT_IN_LAYERS, lambda _, team: takes_hidden(team.networks)),
    Need("activation", "the built-in hidden layers", lambda _, team: _has_activations(team)),
    Need("layer_norm", "the built-in hidden layers", lambda _, team: _has_hidden_layers(team)),
    Need("network_args", "network=module:Class", lambda params, _: params.network),
    Need(
        "share communication message_size message_rounds",
        "a team of several agents",
        lambda _, team: len(team.context.spec.agents) > 1,
    ),
    Need(
        "share",
        "a second hidden layer or recurrent=true, as each group keeps its own first layer",
        _shares_as_asked,
    ),
    Need(
        "message_size message_rounds",
        "communication=mean or attention",
        lambda _, team: team.communicates,
    ),
    Need(
        "agent_id",
        "several agents that share a network",
        lambda _, team: _shares_networks(team),
    ),
    Need(
        "normalize normalize_epsilon",
        "a Box in the observations that is not an image",
        lambda _, team: _observes_numbers(team),
    ),
    Need(
        "normalize_epsilon",
        "normalize=running",
        lambda params, _: params.normalize not in ("none", False),
    ),
    Need(
        "bins",
        "a Box with bounds in the observations",
        lambda _, team: _observes_bounded_numbers(team),
    ),
    Need(
        "read_as",
        "a Box of 2 or 3 axes in the observations",
        lambda _, team: _observes_image_shapes(team),
    ),
    Need("image_side", "an image in the observations", lambda _, team: _observes_images(team)),
    Need(
        "action_scale",
        "continuous actions with a bound beyond 10",
        lambda _, team: _has_wide_actions(team),
    ),
    Need("encoder_width", "an encoder of entities", lambda _, team: _has_encoder(team)),
    Need(
        "encoder_top_k", "encoder=concentration", lambda _, team: _has_encoder(team, Concentration)
    ),
    Need("encoder_rounds", "encoder=gnn", lambda _, team: _has_encoder(team, GNN)),
)

# Of the keys of a `StochasticActor`.
DISTRIBUTION_NEEDS = (
    Need(
        "distribution",
        "continuous actions between two bounds",
        lambda _, team: _has_bounded_actions(team),
    ),
    Need("initial_std", "continuous actions, with distribution=gaussian", _has_gaussians),
)
