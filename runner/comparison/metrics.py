"""Finds the logged tag that a metric's name stands for.

A tag is `PHASE/TEAM/METRIC`, or `PHASE/METRIC` if it is no team's. The phases are `test`, `train`,
`time` and so on. A metric of a game in `flow.test_on` is `test_on/NAME/METRIC`.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from runner.core.errors import did_you_mean
from runner.data.episodes import TEST_ON


class Tag(NamedTuple):
    phase: str
    team: str  # empty if it is no team's
    other_game: str  # its name in `flow.test_on`; empty for the run's own game
    metric: str

    @classmethod
    def parse(cls, tag: str, teams: Collection[str]) -> "Tag":
        phase, *rest = tag.split("/")
        team = rest.pop(0) if len(rest) > 1 and rest[0] in teams else ""
        if len(rest) > 2 and rest[0] == TEST_ON:
            return cls(phase, team, rest[1], "/".join(rest[2:]))
        return cls(phase, team, "", "/".join(rest))

    def name(self, with_team: bool) -> str:
        """As a flag takes it, such as `win_rate`, `blue/return` or `test_on.big.blue/return`."""
        game = f"{TEST_ON}.{self.other_game}." if self.other_game else ""
        team = f"{self.team}/" if with_team and self.team else ""
        return game + team + self.metric

    def title(self, with_team: bool) -> str:
        """Words for an axis or a caption, such as `test win rate` or `training drift (blue)`."""
        phase = {"train": "training", "time": "time:"}.get(self.phase, self.phase)
        metric = "NashConv" if self.metric == "nash_conv" else self.metric.replace("_", " ")
        game = f" on {self.other_game}" if self.other_game else ""
        team = f" ({self.team})" if with_team and self.team else ""
        return f"{phase} {metric}{game}{team}"


def is_test(tag: str) -> bool:
    return tag.startswith("test/")


def find_tag(name: str, tags: Collection[str], teams: Sequence[str]) -> str | None:
    """The one of `tags` that `name` stands for, which may lack the phase and the team.

    Tests come before training, and teams in the given order.
    """
    if name.startswith(f"{TEST_ON}."):
        game, _, metric = name.removeprefix(f"{TEST_ON}.").partition(".")
        tag = Tag.parse(f"test/{metric}", teams)
        name = f"{tag.team}/{TEST_ON}/{game}/{tag.metric}".removeprefix("/")
    for path in (f"test/{name}", name, f"train/{name}", f"time/{name}"):
        phase, _, metric = path.partition("/")
        for candidate in (path, *(f"{phase}/{team}/{metric}" for team in teams)):
            if candidate in tags:
                return candidate
    return None


def choices(name: str, tags: Collection[str], teams: Collection[str]) -> str:
    """Sentences that offer the nearest name to a wrong one, and list the metrics by phase."""
    spellings = set(tags)
    by_phase: dict[str, set[str]] = {}
    for text in sorted(tags):
        tag = Tag.parse(text, teams)
        short = tag.name(with_team=False)
        by_phase.setdefault(tag.phase, set()).add(short)
        spellings |= {short, tag.name(with_team=True)}
        if not tag.other_game:
            spellings.add(f"{tag.phase}/{short}")
    lists = [f"Under {phase}/ are: {', '.join(sorted(by_phase[phase]))}." for phase in by_phase]
    return did_you_mean(name, spellings) + " ".join(lists)
