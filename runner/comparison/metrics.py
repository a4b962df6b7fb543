"""Finds the logged tag that a metric's name stands for.

A tag is `PHASE/TEAM/METRIC`, or `PHASE/METRIC` if it is no team's. The phases are `test`, `train`,
`test_on/NAME`, `time` and so on. A name may leave out the team and the phase.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from runner.core.errors import did_you_mean

OTHER_GAME = "test_on"


class Tag(NamedTuple):
    phase: str
    team: str  # empty if it is no team's
    metric: str

    @classmethod
    def parse(cls, tag: str, teams: Collection[str]) -> "Tag":
        parts = tag.split("/")
        phase_length = 2 if parts[0] == OTHER_GAME else 1
        phase, rest = "/".join(parts[:phase_length]), parts[phase_length:]
        team = rest.pop(0) if len(rest) > 1 and rest[0] in teams else ""
        return cls(phase, team, "/".join(rest))

    @property
    def other_game(self) -> str:
        """Its name in `flow.test_on`, if it has one."""
        return self.phase.partition("/")[2]

    def title(self, with_team: bool) -> str:
        """Words for an axis or a caption, such as `test win rate` or `training drift (blue)`."""
        metric = "NashConv" if self.metric == "nash_conv" else self.metric.replace("_", " ")
        if self.other_game:
            words = f"{metric} on {self.other_game}"
        else:
            phase = {"train": "training", "time": "time:"}.get(self.phase, self.phase)
            words = f"{phase} {metric}"
        return f"{words} ({self.team})" if with_team and self.team else words


def is_test(tag: str) -> bool:
    return tag.startswith(("test/", f"{OTHER_GAME}/"))


def find_tag(name: str, tags: Collection[str], teams: Sequence[str]) -> str | None:
    """The one of `tags` that `name` stands for. Tests come first, and teams in the given order.

    `test_on.NAME.METRIC` is the same as `test_on/NAME/METRIC`.
    """
    if name.startswith(f"{OTHER_GAME}."):
        name = name.replace(".", "/", 2)
    for path in (f"test/{name}", name, f"train/{name}", f"time/{name}"):
        phase, _, metric = Tag.parse(path, teams=())
        for candidate in (path, *(f"{phase}/{team}/{metric}" for team in teams)):
            if candidate in tags:
                return candidate
    return None


def choices(name: str, tags: Collection[str], teams: Collection[str]) -> str:
    """Sentences that offer the nearest name to a wrong one, and list the metrics by phase."""
    spellings = set()
    by_phase: dict[str, set[str]] = {}
    for tag in sorted(tags):
        phase, team, metric = Tag.parse(tag, teams)
        by_phase.setdefault(phase, set()).add(metric)
        for short in (metric, f"{team}/{metric}" if team else metric):
            spellings |= {f"{phase}/{short}"}
            spellings |= {f"{phase.replace('/', '.')}.{short}" if "/" in phase else short}
    lists = [f"{phase}/ has {', '.join(sorted(by_phase[phase]))}." for phase in by_phase]
    return did_you_mean(name, spellings) + " ".join(lists)
