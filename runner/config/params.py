"""Building a class from a section of the config, with every value checked against its signature."""

import dataclasses
import inspect
import json
import traceback
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from types import NoneType
from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from runner.config.imports import is_reference, resolve
from runner.config.schedules import KINDS, Constant, Ramp, Schedule
from runner.core.annotations import signature
from runner.core.errors import InputError, ParamError, suggest

T = TypeVar("T")
Entry: TypeAlias = str | dict[str, Any]  # of a list of classes: see `resolve_entry`

MISSING = "???"  # how YAML marks a value that the user must give

# The keys that hold an option of a config group, with that group.
NESTED_GROUPS = {"learner": "team", "model": "dynamics"}

_VALIDATION = ConfigDict(
    allow_inf_nan=False, arbitrary_types_allowed=True, coerce_numbers_to_str=True
)
_VALIDATORS: dict[str, tuple[Any, TypeAdapter[Any]]] = {}  # by the annotation's text


@dataclass(frozen=True)
class Section:
    """Values from the config, with the key that they stand under, for messages."""

    key: str
    values: Mapping[str, Any]
    origins: Mapping[str, str] = field(default_factory=dict)  # by name: the key, if not `key`
    siblings: tuple[str, ...] = ()  # names that are valid here, but were split off by `part`

    def key_of(self, name: str) -> str:
        """The full config key of the value `name`, such as `team.lr`."""
        key = self.origins.get(name, self.key)
        return f"{key}.{name}" if key else name

    def part(self, names: Iterable[str]) -> tuple["Section", "Section"]:
        """Two sections: one with the named values, and one with the rest."""
        names = tuple(names)
        named = {name: value for name, value in self.values.items() if name in names}
        rest = {name: value for name, value in self.values.items() if name not in names}
        return (
            dataclasses.replace(self, values=named),
            dataclasses.replace(self, values=rest, siblings=self.siblings + names),
        )

    def take(self, options: type[T]) -> tuple[T, "Section"]:
        """The dataclass `options`, built from the values that it has fields for, and the rest."""
        named, rest = self.part(signature(options).parameters)
        return build(options, named), rest


def show(value: object) -> str:
    """A value as it would be typed on the command line."""
    if isinstance(value, str):
        return value
    text = json.dumps(value, default=str, separators=(",", ":"), ensure_ascii=False)
    return text if len(text) <= 80 else f"{text[:77]}..."


def is_schedule(value: object) -> bool:
    return isinstance(value, Mapping) and "schedule" in value


def schedules_in(section: Section) -> dict[str, Schedule]:
    """The values of the section that are given as schedules. Nested ones are `outer/name`."""
    schedules = {}
    for name, value in section.values.items():
        if is_schedule(value):
            schedules[name] = _schedule(value, float, section.key_of(name))
        elif isinstance(value, Mapping) and "algorithm" in value:
            nested = schedules_in(Section(section.key_of(name), value))
            for nested_name, schedule in nested.items():
                schedules[f"{name}/{nested_name}"] = schedule
    return schedules


def ignored_schedule_keys(section: Section) -> dict[str, str]:
    """The keys that the section's schedules ignore, such as `lr.end`, each with what it needs."""
    ignored = {}
    for name, schedule in schedules_in(section).items():
        for key in _ramp_keys_beyond(type(schedule)):
            ignored[f"{name.replace('/', '.')}.{key}"] = "a linear, cosine or exponential schedule"
    return ignored


def _ramp_keys_beyond(factory: Callable[..., Any]) -> set[str]:
    """The keys of a `Ramp` that this kind of schedule does not take."""
    return {field.name for field in dataclasses.fields(Ramp)} - set(_parameters(factory))


def build(factory: Callable[..., T], section: Section, **offered: object) -> T:
    """Call `factory` with the section's values as keyword arguments, converted to its types.

    It also gets those of `offered` that it names. If it has a parameter `params`, the values go
    into a dataclass for that instead: its nested class `Params`, or else that parameter's type.
    """
    parameters = _parameters(factory)
    arguments = {name: value for name, value in offered.items() if name in parameters}
    with with_config_keys(section):
        if (params := params_for(factory, section)) is not None:
            arguments["params"] = params
        else:
            configurable = {
                name: parameter for name, parameter in parameters.items() if name not in offered
            }
            arguments |= _arguments(configurable, section, list(offered))
        return factory(**arguments)


def params_for(factory: Callable[..., Any], section: Section) -> Any:
    """The dataclass that `build` gives to `factory` as `params`, or None if it takes none."""
    parameter = _parameters(factory).get("params")
    params_class = getattr(factory, "Params", parameter.annotation) if parameter else None
    if not (isinstance(params_class, type) and dataclasses.is_dataclass(params_class)):
        return None
    _check_decorated(params_class, section)
    try:
        return build(params_class, section)
    except (ValueError, AssertionError) as error:  # the usual ways to refuse in `__post_init__`
        frames = traceback.extract_tb(error.__traceback__)
        frame = next((frame for frame in frames if frame.name == "__post_init__"), None)
        if frame is None:
            raise
        reason = " ".join(str(error).split()).rstrip(".") or frame.line
        raise InputError(
            f"{section.key}.*: {params_class.__qualname__} refuses these keys: {reason}. "
            f"See {frame.filename}, line {frame.lineno}."
        ) from None


def _check_decorated(params_class: type, section: Section) -> None:
    """A subclass without the decorator is a dataclass too, but its annotations are no fields."""
    if "__dataclass_fields__" in vars(params_class):
        return
    fields = {field.name for field in dataclasses.fields(params_class)}
    for name in section.values.keys() - fields:
        if hasattr(params_class, str(name)):
            raise InputError(
                f"{section.key_of(name)} is no field of {params_class.__qualname__}. Put "
                "@dataclass(frozen=True) above that class."
            )


@contextmanager
def with_config_keys(section: Section) -> Iterator[None]:
    """Turn a `ParamError` of the block into an `InputError` with the full key and the value."""
    try:
        yield
    except ParamError as error:
        value = f"={show(section.values[error.name])}" if error.name in section.values else ""
        raise error.with_key(section.key_of(error.name), value) from None


def resolve_entry(entry: Entry, key: str, role: str) -> tuple[Any, Section]:
    """The class or function that a list entry names, and the section of its parameters.

    An entry is `module->name`, or a mapping of parameters that has this under the key `role`.
    """
    if isinstance(entry, str):
        return resolve(entry, key), Section(key, {})
    factory = resolve(entry.get(role), f"{key}.{role}")
    _, parameters = Section(key, entry).part([role])
    return factory, parameters


def _parameters(factory: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The parameters of `factory`, without `*args`.

    String annotations are resolved one by one, as some may be for type checkers only.
    """
    function = getattr(factory, "__init__", factory) if isinstance(factory, type) else factory
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    parameters = {}
    for name, parameter in signature(factory).parameters.items():
        if isinstance(parameter.annotation, str):
            with suppress(NameError, AttributeError, SyntaxError):
                parameter = parameter.replace(annotation=eval(parameter.annotation, namespace))
        if parameter.kind != parameter.VAR_POSITIONAL:
            parameters[name] = parameter
    return parameters


def _arguments(
    parameters: dict[str, inspect.Parameter], section: Section, offered: list[str]
) -> dict[str, Any]:
    """The section's values as keyword arguments, with none unknown and none missing."""
    named = {
        name: parameter
        for name, parameter in parameters.items()
        if parameter.kind != parameter.VAR_KEYWORD
    }
    takes_any_keyword = len(named) < len(parameters)
    arguments = {}
    for name, value in section.values.items():
        key = section.key_of(name)
        if name not in named and not takes_any_keyword:
            hint = suggest(str(name), [*named, *section.siblings]) or "Remove it."
            raise InputError(f"{key}={show(value)}: there is no such key. {hint}")
        annotation = named[name].annotation if name in named else Any
        arguments[name] = convert(value, annotation, key)
    for name, parameter in named.items():
        key = section.key_of(name)
        if name in arguments:
            continue
        if parameter.default is parameter.empty:
            hint = f" To be given the {offered[0]}, name it {offered[0]}." if offered else ""
            raise InputError(f"The parameter {key} has no value. Add +{key}=VALUE.{hint}")
        if isinstance(parameter.default, int | float) and _wants_schedule(parameter.annotation):
            arguments[name] = Constant(parameter.default)
    return arguments


def convert(value: Any, annotation: Any, key: str) -> Any:
    """`value` as the annotated type, or an `InputError` that says why it is not one."""
    if isinstance(value, str) and value == MISSING:
        raise InputError(f"{key} has no default. Give it a value: {key}=VALUE.")
    members = typing.get_args(annotation)
    schedule_types = [member for member in members if _wants_schedule(member)]
    if NoneType in members and schedule_types:  # an optional schedule
        return None if value is None else convert(value, schedule_types[0], key)
    untyped = annotation in (inspect.Parameter.empty, Any) or isinstance(annotation, str)
    if _wants_schedule(annotation) or (untyped and is_schedule(value)):
        limits = members[1:] if hasattr(annotation, "__metadata__") else ()
        number_type = Annotated[(float, *limits)] if limits else float
        return _schedule(value, number_type, key)
    if untyped:
        return value
    group = NESTED_GROUPS.get(key.rpartition(".")[2])
    if group and isinstance(value, str) and annotation == dict[str, Any]:
        raise InputError(f"{key}={value} picks no option. Write {group}@{key}={value}.")
    if is_schedule(value) and _bare(annotation) in (int, float):
        raise InputError(f"{key} takes a number, not a schedule. Give it one: {key}=VALUE.")
    try:
        converted = _validator(annotation).validate_python((value,))[0]
    except ValidationError as error:
        raise InputError(f"{key}={show(value)} {_complaint(error)}.") from None
    if isinstance(value, bool) and type(converted) in (int, float):
        raise InputError(f"{key}={show(value)} should be a number.")
    return converted


def _validator(annotation: Any) -> TypeAdapter[Any]:
    """Pydantic's validator for `(value,)`. It is cached, because a pool builds many teams."""
    text = repr(annotation)
    cached = _VALIDATORS.get(text)
    if cached is None or cached[0] != annotation:
        cached = annotation, TypeAdapter(tuple[annotation], config=_VALIDATION)
        _VALIDATORS[text] = cached
    return cached[1]


def _bare(annotation: Any) -> Any:
    """`X` for `Annotated[X, ...]`. Any other annotation stays as it is."""
    return annotation.__origin__ if hasattr(annotation, "__metadata__") else annotation


def _wants_schedule(annotation: Any) -> bool:
    return Schedule in (_bare(annotation), *typing.get_args(annotation))


def _complaint(error: ValidationError) -> str:
    """Pydantic's errors (one for each member of a union) as the end of a sentence."""
    details = error.errors()
    requirements = dict.fromkeys(_requirement(detail["msg"]) for detail in details)
    text = ", or ".join(requirements).replace(", or should be", ", or")
    is_in_list = any(isinstance(step, int) for step in details[0]["loc"][1:])
    return f"has an entry that {text}" if is_in_list else text


def _requirement(message: str) -> str:
    """One of Pydantic's messages in plain words, such as `should be a whole number`."""
    text = message.split(", unable to")[0].split(", got a")[0]
    text = "should" + text.split("should", 1)[1] if "should" in text else f"is wrong: {text}"
    text = text.replace("valid tuple", "list").replace("a valid integer", "a whole number")
    return text.replace("a valid ", "a ").replace(" after validation", "")


def _schedule(value: Any, number_type: Any, key: str) -> Schedule:
    """A number or a mapping as a schedule, all of whose values are valid as `number_type`."""
    if not isinstance(value, Mapping):
        return Constant(convert(value, number_type, key))
    kind = str(value.get("schedule"))
    if kind not in KINDS and not is_reference(kind):
        raise InputError(
            f"{key}={show(value)} is neither a number nor a known schedule. Give a number, or "
            f"pick one with +schedule@{key}=linear. {suggest(kind, KINDS)}"
        )
    factory = KINDS.get(kind) or resolve(kind, f"{key}.schedule")
    # YAML files merge, so a ramp that this one replaces leaves its keys behind.
    _, parameters = Section(key, value).part(["schedule", *_ramp_keys_beyond(factory)])
    schedule = build(factory, parameters)
    if not isinstance(schedule, Schedule):
        raise InputError(
            f"{key}.schedule={kind} is not a schedule. Derive it from runner.Schedule."
        )
    for extreme in schedule.extremes():
        try:
            convert(extreme, number_type, key)
        except InputError as error:
            raise InputError(f"{error} Its schedule reaches that value.") from None
    return schedule
