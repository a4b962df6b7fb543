"""How a team reads its observations and scales its actions, for a run's first lines."""

from typing import Any

from runner.core.entity_sets import EntitySet
from runner.core.image_parts import ImagePart, part_name
from runner.core.observations import ObservationCodec
from runner.core.spaces import Leaf
from runner.core.stored import is_built_in_class
from runner.learn.critics import QCritic, ValueCritic
from runner.learn.team import NeuralTeam
from runner.nets.encoders import EncoderName, encoded_sets, encoder_for
from runner.nets.mixers import StateNetwork, UsersMixer, mixer_encoder

MAX_PARTS = 8  # that are named for one observation


def describe_inputs(team: Any) -> str | None:
    """Such as "map as an image 3x32x32, speed as 2 numbers". None for a team without networks."""
    team = getattr(team, "inner", team)  # a model-based team's learner
    if not isinstance(team, NeuralTeam):
        return None
    encoder = team.params.encoder
    observations = dict.fromkeys(_describe(codec, encoder) for codec in team.encoder.codecs)
    phrases = list(observations)
    if team.encoder.state_codecs and team.context.spec.state_space is not None:
        codec = team.encoder.state_codecs[0]
        readings = dict.fromkeys(_describe(codec, name) for name in _state_encoders(team))
        phrases += [f"the state: {reading}" for reading in readings]
    if any(actor.actions.wide.any() for actor in team.actors):
        phrases.append("wide actions on a logarithmic scale")
    return "; ".join(phrases)


def _state_encoders(team: NeuralTeam) -> list[EncoderName]:
    """The encoder of each of the team's networks that reads the state. VDN has no such network."""
    params: Any = team.params
    encoders: list[EncoderName] = []
    for module in team.networks.modules():
        if isinstance(module, StateNetwork):
            encoders.append(mixer_encoder(params.encoder))
        elif isinstance(module, UsersMixer):
            encoders.append("none")
        elif isinstance(module, ValueCritic | QCritic):
            encoders.append(getattr(params, "critic_encoder", None) or params.encoder)
    if not (encoders or is_built_in_class(type(team))):  # its own modules get `batch.state`
        return ["none"]
    return encoders


def _describe(codec: ObservationCodec, encoder: EncoderName) -> str:
    sets = encoded_sets(codec.row.sets, encoder)
    phrases = []
    for leaf, image in zip(codec.leaves, codec.image_parts, strict=True):
        if leaf.padded and sets:
            continue
        kind = _numbers(leaf) if image is None else _image(image)
        phrases.append(f"{part_name(leaf)} as {kind}" if leaf.path else kind)
    if len(phrases) > MAX_PARTS:
        phrases[MAX_PARTS:] = [f"and {len(phrases) - MAX_PARTS} more parts"]
    return ", ".join([*phrases, *(_entities(entity_set, encoder) for entity_set in sets)])


def _entities(entity_set: EntitySet, encoder: EncoderName) -> str:
    is_graph = entity_set.edges is not None
    name = encoder_for(encoder, entity_set.is_padded, is_graph)
    text = f"up to {len(entity_set.columns)} {'nodes' if is_graph else 'entities'} by {name}"
    if is_graph and name != "gnn":
        text += " (which ignores the edges)"
    return f"{entity_set.name} as {text}" if entity_set.name else text


def _numbers(leaf: Leaf) -> str:
    if leaf.discrete:
        return f"{leaf.width:,} one-hot choices"
    return f"{leaf.size:,} numbers" if leaf.size != 1 else "1 number"


def _image(image: ImagePart) -> str:
    text = f"an image {'x'.join(map(str, image.shape))}"
    rows, columns = image.block
    if rows == columns == 1:
        return text
    kept = "one pixel" if image.drops_pixels else "the mean"
    return f"{text} ({kept} of each {rows}x{columns})"
