"""The files in which a team's episodes are recorded. `docs/offline.md` describes the format.

An episode of T steps takes T + 1 rows. Each has a view, the actions taken on it, and their
rewards; the last has the final view, and blanks for the rest.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from runner.core.errors import ParamError
from runner.core.spaces import Layout, describe, rebuild
from runner.core.spec import Spec
from runner.core.stored import stored
from runner.core.trees import Array, Tree, take, tree_map
from runner.core.view import Move, Outcome, View
from runner.state.archives import DamagedError, read_archive, write_archive
from runner.state.formats import refuse_later_run

FOLDER = "recording"  # inside a run folder
OUTCOME_COLUMNS = {"reward": float, "terminated": bool, "truncated": bool}  # with their types


@stored(
    "episode",
    view="view",
    actions="actions",
    reward="reward",
    terminated="terminated",
    truncated="truncated",
)
class Episode(NamedTuple):
    """One team's part in a recorded episode of T steps. The first axis is time, not the copy.

    - `view`: a `View` of arrays `[T + 1, A, ...]`, whose last row has the final observation.
    - `actions[T, A, ...]`: by group. They count only where `view.acts` is set.
    - `reward[T, A]`, `terminated[T, A]`, `truncated[T, A]`: as in each step's `Outcome`.
    """

    view: View
    actions: Tree
    reward: Array
    terminated: Array
    truncated: Array


def columns(spec: Spec, view: View, move: Move | None = None) -> dict[str, Array]:
    """The columns of one tick, by name, with a row for each copy.

    Without a `move`, it is the last row of an episode.
    """
    arrays = {"acts": view.acts, "alive": view.alive}
    arrays |= _group_columns(spec, "obs", view.obs)
    if spec.masked:
        arrays |= _group_columns(spec, "legal", view.legal)
    actions = move.actions if move else _blank_actions(spec, len(view.acts))
    arrays |= _group_columns(spec, "actions", actions)
    if spec.state_space is not None:
        arrays |= _leaf_columns(Layout(spec.state_space), "state", view.state)
    for name, dtype in OUTCOME_COLUMNS.items():
        arrays[name] = getattr(move.outcome, name) if move else np.zeros(view.acts.shape, dtype)
    return arrays


def write_part(path: Path, spec: Spec, lengths: Array, rows: Mapping[str, Array]) -> None:
    """Write one file of a recording: the rows of complete episodes, and their lengths in steps."""
    header = {
        "agents": [str(agent) for agent in spec.agents],
        "groups": spec.describe(),
        "state_space": None if spec.state_space is None else describe(spec.state_space),
        "masked": spec.masked,
    }
    write_archive(path, header, {"lengths": lengths, **rows})


class Part:
    """One file of a recording, which holds complete episodes."""

    def __init__(self, path: Path) -> None:
        try:
            header, self.rows = read_archive(path, str(path))
            self.spec = _spec_from_header(header)
            self.lengths = self.rows.pop("lengths")
            row_counts = self.lengths + 1
            self.starts = np.cumsum(row_counts) - row_counts
            if {len(array) for array in self.rows.values()} != {row_counts.sum()}:
                raise DamagedError("its arrays do not have the rows that `lengths` promises")
            self.view = self._read_view()
            self.actions = self._read_groups("actions")
            self.outcomes = [self.rows[name] for name in OUTCOME_COLUMNS]
        except (DamagedError, KeyError, TypeError) as error:
            raise ParamError(
                "recording", f"has {path}, which is no recording, or is damaged ({error})"
            ) from None

    def episodes(self) -> Iterator[Episode]:
        for start, end in zip(self.starts, self.starts + self.lengths, strict=True):
            view = self._view_at(np.arange(start, end + 1))
            steps = slice(start, end)
            reward, terminated, truncated = take(self.outcomes, steps)
            yield Episode(view, take(self.actions, steps), reward, terminated, truncated)

    def moves(self, episodes: slice) -> Iterator[Move]:
        """Replay those episodes tick by tick, each in a copy that idles once it is over."""
        starts = self.starts[episodes]
        lengths = self.lengths[episodes]
        view = self._view_at(starts)
        for time in range(lengths.max()):
            running = time < lengths
            done = lengths == time + 1
            rows = starts + lengths.clip(max=time)
            reward, terminated, truncated = take(self.outcomes, rows)
            next_view = self._view_at(rows + running)
            # Agents that are truncated before the episode ends would have continued as they were.
            truncated_early = truncated & ~done[:, None]
            acts = (next_view.acts | (truncated_early & view.acts)) & running[:, None]
            alive = (next_view.alive | (truncated_early & view.alive)) & running[:, None]
            next_view = replace(next_view, acts=acts, alive=alive)
            outcome = Outcome(next_view, reward, terminated, truncated, done)
            yield Move(view, take(self.actions, rows), outcome)
            view = replace(next_view, acts=acts & ~truncated, alive=alive & ~truncated)

    def _view_at(self, rows: Array) -> View:
        view = self.view
        fields = view.obs, view.acts, view.alive, view.legal, view.state, view.first
        return View(*take(fields, rows))

    def _read_view(self) -> View:
        """The views of all rows, as one."""
        spec = self.spec
        acts = self.rows["acts"]
        state = None
        if spec.state_space is not None:
            state = self._read_tree(Layout(spec.state_space), "state")
        if spec.masked:
            legal = self._read_groups("legal")
        else:
            masks = [group.actions.all_legal(len(acts), len(group.agents)) for group in spec.groups]
            legal = tree_map(np.asarray, spec.join(masks))
        first = np.isin(np.arange(len(acts)), self.starts)
        return View(self._read_groups("obs"), acts, self.rows["alive"], legal, state, first)

    def _read_groups(self, kind: str) -> Tree:
        layouts = _group_layouts(self.spec, kind)
        return self.spec.join([self._read_tree(layout, prefix) for prefix, layout in layouts])

    def _read_tree(self, layout: Layout, prefix: str) -> Tree:
        is_mask = prefix.startswith("legal")  # only discrete actions have one
        return layout.unflatten(
            None if is_mask and not leaf.discrete else self.rows[prefix + leaf.label]
            for leaf in layout.leaves
        )


def read_episodes(recording: str, team: str | None) -> Iterator[Episode]:
    """For `runner.load_recording`, to which a `team` that was not recorded is an error."""
    try:
        parts = read_recording(recording, team, or_only_team=team is None)
    except ParamError as error:
        raise error.with_key("path", f"={recording}") from None
    return (episode for part in parts for episode in part.episodes())


def read_recording(recording: str, team: str | None, or_only_team: bool = True) -> Iterator[Part]:
    """Read a file, a team's folder or a run folder.

    Of a run, it reads `team`. With `or_only_team`, a run of one team serves whatever its name.
    """
    path = Path(recording).expanduser()
    if not path.exists():
        raise ParamError("recording", "is no folder or file. Check the path")
    refuse_later_run(path, str(path))
    if (path / FOLDER).is_dir():
        path /= FOLDER
    if path.name == FOLDER:
        path = _team_folder(path, team, or_only_team)
    files = sorted(path.glob("[0-9]*.npz")) if path.is_dir() else [path]
    if not files:
        raise ParamError("recording", "holds no episodes. Make some with flow.record=true")
    return map(Part, files)


def _team_folder(folder: Path, team: str | None, or_only_team: bool) -> Path:
    """The subfolder of `team`, or the only one. Without subfolders, it is `folder` itself."""
    teams = sorted(path.name for path in folder.iterdir() if path.is_dir())
    if not teams:
        return folder
    if team in teams:
        return folder / str(team)
    if len(teams) > 1:
        missing = f", but no {team}" if team else ""
        fix = f"Name the folder {folder}/TEAM. Choose from: {', '.join(teams)}"
        raise ParamError("recording", f"has several teams{missing}. {fix}")
    if not or_only_team:
        raise ParamError("recording", f"has no team {team}, but only {teams[0]}. Name that")
    return folder / teams[0]


def _blank_actions(spec: Spec, copies: int) -> Tree:
    return spec.join([group.actions.blank(copies, len(group.agents)) for group in spec.groups])


def _group_layouts(spec: Spec, kind: str) -> list[tuple[str, Layout]]:
    """Each group's column prefix and layout, for the `kind` "obs", "legal" or "actions"."""
    return [
        (f"{kind}/{index}", group.observations if kind == "obs" else group.actions)
        for index, group in enumerate(spec.groups)
    ]


def _group_columns(spec: Spec, kind: str, trees: Tree) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for (prefix, layout), tree in zip(_group_layouts(spec, kind), spec.split(trees), strict=True):
        arrays |= _leaf_columns(layout, prefix, tree)
    return arrays


def _leaf_columns(layout: Layout, prefix: str, tree: Tree) -> dict[str, Array]:
    pairs = zip(layout.leaves, layout.flatten(tree), strict=True)
    return {prefix + leaf.label: array for leaf, array in pairs if array is not None}


def _spec_from_header(header: Mapping[str, Any]) -> Spec:
    spec = Spec.rebuild(header["agents"], header["groups"], header["masked"])
    description = header["state_space"]
    return replace(spec, state_space=description and rebuild(description))
