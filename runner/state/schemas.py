"""What each stored JSON or YAML file must hold, and the readers that check it.

A schema names only what the code relies on. The readers return the plain data, with all its keys.
"""

import json
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from runner.core.errors import InputError
from runner.state.formats import refuse_later_format

RESTORE = "Restore it from a copy."

_YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

Metrics = dict[str, float | bool | None]  # a user's flow may log a boolean


class DamagedFileError(InputError):
    """A stored file cannot be read, or does not hold what was written to it."""

    def __init__(self, path: Path, problem: str, fix: str = RESTORE) -> None:
        super().__init__(path, problem, fix)
        self.path = path
        self.problem = problem
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.path} is damaged: {self.problem}. {self.fix}"


class Schema(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)


class Document(Schema):
    format: int


class Config(Document):
    seed: Any
    env: dict[Any, Any]
    flow: dict[Any, Any]


class Origin(Document):
    working_folder: str
    env_name: str | None
    tuned: dict[str, list[str]]
    tuned_keys: dict[str, list[str]] = {}
    settings: dict[str, Any] = {}


class Versions(Document):
    sources: dict[str, str] = {}


class ObjectiveSummary(Schema):
    name: str
    direction: Literal["max", "min"]
    last: float | None


class StageSummary(Schema):
    start: int | None


class Summary(Document):
    status: str
    steps: int
    objective: ObjectiveSummary | None
    teams: dict[str, dict[str, Any]]
    best_test: dict[str, Metrics] = {}
    stages: list[StageSummary] = []


class MetricsLine(Document):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: Metrics

    steps: int


class TeamEpisodes(Schema):
    returns: list[float] = Field(alias="return")


class EpisodesLine(Document):
    steps: int
    policy: str
    teams: dict[str, TeamEpisodes]


class LoggerProgress(Document):
    id: str
    group: str
    folder: str
    logger: dict[str, Any]
    steps: int
    tags: list[str]


class Job(Document):
    number: int
    overrides: list[str]
    status: int | None


class SweepCommand(Schema):
    overrides: list[str]
    config_name: str
    config_dir: str | None
    working_folder: str
    search: bool


class Sweep(Document):
    commands: list[SweepCommand] = Field(min_length=1)


class StoredGroup(Schema):
    agents: list[Any]
    observation_space: Any
    action_space: Any
    entities: dict[str, Any] = {}


class PolicyHeader(Document):
    algorithm: str
    params: dict[str, Any]
    test_mode: str
    groups: list[StoredGroup]
    masked_agents: list[int] = []
    origin: dict[str, Any]


class CheckpointState(Schema):
    run: Any
    flow: Any
    teams: dict[str, Any]
    curves: dict[str, int]
    seconds: float


def problem_with(content: Any, schema: type[Schema]) -> str | None:
    """How `content` fails to fit the schema, such as `it lacks steps`; or None if it fits."""
    try:
        schema.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        if not key:
            return "it holds no keys"
        return f"it lacks {key}" if first["type"] == "missing" else f"its {key} has a wrong value"
    return None


def read_document(path: Path, schema: type[Document], fix: str = RESTORE) -> dict[str, Any]:
    """The content of a JSON or YAML file. `fix` ends the message if it is damaged."""
    text = _read_bytes(path, fix)
    if not text.strip():
        raise DamagedFileError(path, "it is empty", fix)
    try:
        content = yaml.load(text, _YAML_LOADER) if path.suffix == ".yaml" else json.loads(text)
    except (ValueError, yaml.YAMLError):
        language = path.suffix.lstrip(".").upper()
        raise DamagedFileError(path, f"it is cut short, or is not {language}", fix) from None
    if problem_with(content, Document) is None:  # a later format may have another schema
        refuse_later_format(content["format"], str(path))
    if problem := problem_with(content, schema):
        raise DamagedFileError(path, problem, fix)
    return content


def read_lines(
    path: Path, schema: type[Document], fix: str = RESTORE, size: int | None = None
) -> list[dict[str, Any]]:
    """The lines of JSON in a file, or in its first `size` bytes.

    A last line without a newline is left out, as it may still be being written.
    """
    lines = []
    for number, text in enumerate(_read_bytes(path, fix)[:size].split(b"\n")[:-1], 1):
        try:
            content = json.loads(text)
        except ValueError:
            raise DamagedFileError(path, f"line {number} is not JSON", fix) from None
        if problem := problem_with(content, schema):
            raise DamagedFileError(path, f"in line {number}, {problem}", fix)
        lines.append(content)
    return lines


def _read_bytes(path: Path, fix: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise DamagedFileError(path, f"it cannot be read ({error.strerror})", fix) from None
