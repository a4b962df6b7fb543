"""Policy files: a numpy archive of the weights, with a JSON header. Nothing is pickled."""

import glob
import sys
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from runner.core.errors import InputError, suggest
from runner.core.spec import Spec, describe_state
from runner.state.archives import DamagedError, read_archive, write_archive
from runner.state.formats import refuse_later_run
from runner.state.migrations import migrate_policy_header, migrate_weights
from runner.state.schemas import RESTORE, Origin, PolicyHeader, problem_with, read_document
from runner.state.snapshot import Snapshot
from runner.storage.key_order import describe_key_order

WEIGHTS = "weights/"  # the prefix of the weights' names in the archive


class StoredPolicy(NamedTuple):
    """The contents of a policy file."""

    snapshot: Snapshot
    origin: Mapping[str, Any]  # the team's name, the steps so far and the game's config


def policy_origin(team: str, spec: Spec, steps: int) -> dict[str, Any]:
    """What an origin says of the team, so that its policy can be used without the game."""
    origin = {"team": team, "agents": list(map(str, spec.agents)), "steps": steps}
    return origin | describe_state(spec) | describe_key_order(spec)


def write_policy(path: Path, snapshot: Snapshot, origin: Mapping[str, Any]) -> None:
    header = {
        "algorithm": snapshot.algorithm,
        "params": snapshot.params,
        "test_mode": snapshot.test_mode,
        "groups": snapshot.groups,
        "masked_agents": snapshot.masked_agents,
        "origin": origin,
    }
    write_archive(path, header, {WEIGHTS + name: array for name, array in snapshot.weights.items()})


def read_policy(path: Path, source: str) -> StoredPolicy:
    """Read a policy file. `source` says, for messages, where in the config the path is from."""
    try:
        header, arrays = read_archive(path, source)
        if problem := problem_with(header, PolicyHeader):
            raise DamagedError(problem)
        weights = {name.removeprefix(WEIGHTS): array for name, array in arrays.items()}
        header = migrate_policy_header(header)
        snapshot = Snapshot(
            algorithm=header["algorithm"],
            params=header["params"],
            weights=migrate_weights(weights, header["format"]),
            test_mode=header["test_mode"],
            groups=header["groups"],
            source=source,
            masked_agents=tuple(header["masked_agents"]),
            game=game_name(header["origin"]),
        )
        return StoredPolicy(snapshot, header["origin"])
    except (DamagedError, KeyError) as error:
        is_stored_by_run = {"policies", "pool", "loaded"}.intersection(path.parts[-3:-1])
        fix = RESTORE if is_stored_by_run else "Name a run folder, or a file under its policies/."
        raise InputError(f"{source} is not a policy file, or is damaged ({error}). {fix}") from None


def game_name(origin: Mapping[str, Any]) -> str | None:
    """The option of `env` in a policy's origin, with the `id` of an outside game."""
    name, env = origin.get("env_name"), origin.get("env")
    game_id = env.get("id") if isinstance(env, Mapping) else None
    return f"{name} {game_id}" if name and game_id else name


def policy_paths(pattern: str) -> list[Path]:
    """The paths that a path or a glob pattern names. A pool's folder stands for its members.

    Of a pattern's matches, only those that hold policies are kept.
    """
    path = Path(pattern).expanduser()
    if path.exists():
        return _expand_pool(path)
    matches = sorted(map(Path, glob.glob(str(path))))  # noqa: PTH207
    candidates = [candidate for match in matches for candidate in _expand_pool(match)]
    return [candidate for candidate in candidates if _holds_policies(candidate)]


def _expand_pool(path: Path) -> list[Path]:
    """The members in a pool's folder, in numerical order. Any other path stands for itself."""
    if path.is_dir() and path.parent.name == "pool":
        return sorted(path.glob("[0-9]*"), key=lambda file: file.name.zfill(9))
    return [path]


def _holds_policies(path: Path) -> bool:
    """Whether it looks like a policy file, a run folder or a team's folder of policies."""
    return zipfile.is_zipfile(path) or (path / "policies").exists() or (path / "last").exists()


def find_policy(load: str, team: str | None, pick: str, key: str) -> StoredPolicy:
    """Read what `load` names: a policy file, a team's folder of them, or a run folder.

    From a run folder it takes the policy of `team`; failing that, of its only team. With
    `team=None`, any will do. `pick` is "last" or "best", and `key` is the config key of `load`,
    for messages.
    """
    path = Path(load).expanduser()
    source = f"{key}={load}"
    if not path.exists():
        raise InputError(f"{source}: there is no such folder or file. Check the path.")
    refuse_later_run(path, source)
    policies = path / "policies"
    if policies.is_dir():
        teams = sorted(folder.name for folder in policies.iterdir() if folder.is_dir())
        if teams and (team is None or len(teams) == 1):
            team = teams[0]
        if team not in teams:
            raise InputError(
                f"{source}: that run has no policy of a team {team}. Name one of its teams, as in "
                f"{key}={policies}/TEAM. {suggest(str(team), teams)}"
            )
        path = policies / str(team)
    if path.is_dir():
        if not (path / pick).is_file():
            raise InputError(
                f"{source}: there is no {pick} policy in {path}. A run stores its last policy "
                "at each test and at its end, and a best one only if it has tests."
            )
        path = path / pick
    _extend_import_path(path)
    return read_policy(path, f"{key}={path}")


def ignores_pick(load: str | Path, pick: str) -> bool:
    """Whether `load` is a policy file, and not the one that a `pick` other than "last" asks for."""
    path = Path(load).expanduser()
    return path.is_file() and pick not in ("last", path.name)


def _extend_import_path(policy: Path) -> None:
    """As a last resort, import users' modules from here, or from where the policy's run started."""
    with suppress(InputError, IndexError):
        run_folder = policy.resolve().parents[2]
        origin = read_document(run_folder / "origin.json", Origin)
        for folder in (str(Path.cwd()), origin["working_folder"]):
            if folder not in sys.path:
                sys.path.append(folder)
