"""A run's terminal output: the teams, live progress (plain lines when piped), and the results."""

import io
import logging
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import IO, Any

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from runner.config.teams import COLOURS
from runner.core.clock import Clock
from runner.core.files import writing
from runner.core.shell import resume_command, shell_word
from runner.core.spaces import summarize
from runner.core.spec import Spec
from runner.data.episodes import AGENT_RETURN, TEST_ON
from runner.reporting.tables import format_number, table

REDRAW_SECONDS = 0.25
LINE_SECONDS = 10.0  # between plain lines
OUTPUT = "the output"  # in a message, if stdout goes to a file on a full disk
LIVE_COLUMNS = {  # the heading, and the phase and name of its metric
    "train return": ("train", "return"),
    "test return": ("test", "return"),
    "win rate": ("test", "win_rate"),
    "value loss": ("train", "value_loss"),
    "updates": ("train", "updates"),
}

log = logging.getLogger(__name__)


class _Console(Console):
    def print(self, *objects: Any, **options: Any) -> None:
        with writing(OUTPUT):
            super().print(*objects, **options)

    def on_broken_pipe(self) -> None:
        """The run continues without its reader, as after `marl-run | head`."""
        with suppress(SystemExit):
            super().on_broken_pipe()


def escape_what_cannot_be_shown(stream: IO[str]) -> None:
    """A stream that is not UTF-8, such as a pipe on Windows, would raise for some names."""
    if isinstance(stream, io.TextIOWrapper) and stream.errors != "backslashreplace":
        stream.reconfigure(errors="backslashreplace")


def plain_console(stderr: bool = False) -> Console:
    """A console that interprets no markup, and does not squeeze tables that are piped."""
    console = _Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    escape_what_cannot_be_shown(console.file)
    if not console.is_terminal:
        console.width = 200
    return console


class Terminal:
    """Prints a run's messages, progress and results.

    `metrics` has the latest value of each curve, by tag. The run keeps it up to date.
    """

    def __init__(self, metrics: Mapping[str, float]) -> None:
        self.console = plain_console()
        self.teams: list[str] = []
        self.metrics = metrics
        self._live: Live | None = None
        self._last_shown = time.monotonic()

    def say(self, line: str) -> None:
        """Print a line, and log it."""
        log.info("%s", line)
        self.console.print(line, soft_wrap=True)

    def show(self, *parts: RenderableType) -> None:
        for part in parts:
            self.console.print(part)

    def introduce(self, teams: Mapping[str, tuple[Spec, str]]) -> None:
        """Show each team's agents and spaces, with a line about its algorithm."""
        self.teams = list(teams)
        overview = table(["team", "agents", "observations", "actions", "algorithm"])
        for name, (spec, algorithm) in teams.items():
            log.info("Team %s: %s, played by %s", name, list(spec.agents), algorithm)
            for index, group in enumerate(spec.describe()):
                overview.add_row(
                    _styled_name(name) if index == 0 else "",
                    _agents_text(group["agents"]),
                    summarize(group["observation_space"]),
                    summarize(group["action_space"]),
                    algorithm if index == 0 else "",
                )
        if teams:
            self.console.print(overview)

    @contextmanager
    def live(self) -> Iterator[None]:
        """Show the progress in a live display, if this is a terminal."""
        if self.console.is_terminal and not self.console.is_dumb_terminal:
            self._live = Live(console=self.console, auto_refresh=False, transient=True)
            self._live.start()
        try:
            yield
        finally:
            if self._live is not None:
                self._live.stop()
                self._live = None

    def due(self) -> bool:
        """Whether it is time to show the progress again."""
        interval = REDRAW_SECONDS if self._live else LINE_SECONDS
        return time.monotonic() - self._last_shown >= interval

    def progress(
        self, clock: Clock, fraction: float, seconds: float, speed: float, logged: bool = False
    ) -> None:
        """Show how far the run is. `fraction` is the part of its budget that is spent.

        A plain line is always logged, and an update of the live display only with `logged`.
        """
        self._last_shown = time.monotonic()
        left = "?"
        if fraction > 1e-6:
            left = str(timedelta(seconds=round(seconds * (1 - fraction) / fraction)))
        status = f"{fraction:4.0%}  {clock.steps:,} steps  {speed:,.0f} steps/s  {left} left"
        if (nash_conv := self.metrics.get("test/nash_conv")) is not None:
            status += f"  NashConv {nash_conv:.3g}"
        returns = [self._returns_text(team) for team in self.teams]
        line = " | ".join([status, *filter(None, returns)])
        if self._live is None:
            self.say(line)
            return
        if logged:
            log.info("%s", line)
        self._live.update(self._live_display(fraction, status), refresh=True)

    def conclude(self, summary: Mapping[str, Any], folder: Path) -> None:
        """Show the last test of each team, and where the run is."""
        tests = {name: team["test"] for name, team in summary["teams"].items()}
        if any(metrics["episodes"] for metrics in tests.values()):
            self.console.print(_last_test_table(tests))
        games = [game for team in summary["teams"].values() for game in team.get(TEST_ON, ())]
        for game in dict.fromkeys(games):
            on_game = {name: team[TEST_ON][game] for name, team in summary["teams"].items()}
            self.console.print(_last_test_table(on_game, f"on {game}"))
        if "nash_conv" in summary:
            self.say(f"NashConv: {summary['nash_conv']:.6g}")
        duration = timedelta(seconds=round(summary["seconds"]))
        speed = summary["steps_per_second"]
        self.say(
            f"{summary['status'].capitalize()}: {summary['steps']:,} steps and "
            f"{summary['episodes']:,} episodes in {duration} ({speed:,.0f} steps/s)."
        )
        if total := sum(summary["time"].values()):
            fractions = (f"{name} {spent / total:.0%}" for name, spent in summary["time"].items())
            self.say(f"Time: {', '.join(fractions)}.")
        logdir = "outputs" if folder.parts[:1] == ("outputs",) else str(folder)
        self.say(f"Run folder: {folder}")
        if summary["status"] == "interrupted":
            self.say(f"To resume: {resume_command(folder)}")
        if tests:
            self.say(f"Curves: tensorboard --logdir {shell_word(logdir)}")

    def _returns_text(self, team: str) -> str:
        parts = []
        for phase in ("train", "test"):
            tag = f"{phase}/{team}/return"
            if tag in self.metrics:
                parts.append(f"{phase} {format_number(self.metrics[tag])}")
        return f"{team} return: {', '.join(parts)}" if parts else ""

    def _live_display(self, fraction: float, status: str) -> RenderableType:
        bar = Table.grid(padding=(0, 1))
        bar.add_row(ProgressBar(1, fraction, width=20), status)
        latest = table(["team"], LIVE_COLUMNS)
        for team in self.teams:
            tags = [f"{phase}/{team}/{name}" for phase, name in LIVE_COLUMNS.values()]
            cells = [format_number(self.metrics.get(tag)) for tag in tags]
            latest.add_row(_styled_name(team), *cells)
        return Group(bar, latest)


class WarningHandler(logging.Handler):
    """A log handler that prints each distinct warning once, unless its record is marked `shown`.

    It looks up `sys.stderr` each time, since the live display redirects it.
    """

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.shown: set[str] = set()

    def show(self, records: Iterable[logging.LogRecord]) -> None:
        for record in records:
            if record.levelno >= self.level:
                self.handle(record)

    def emit(self, record: logging.LogRecord) -> None:
        line = f"{record.levelname.capitalize()}: {record.getMessage()}"
        if line not in self.shown and not getattr(record, "shown", False):
            self.shown.add(line)
            with writing(OUTPUT):
                print(line, file=sys.stderr)


@contextmanager
def showing_warnings(earlier: Iterable[logging.LogRecord]) -> Iterator[None]:
    """Show the `earlier` warnings, and those that the block logs, each of them once."""
    handler = WarningHandler()
    handler.show(earlier)
    logging.getLogger().addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)


def _last_test_table(tests: Mapping[str, Mapping[str, float]], title: str = "last test") -> Table:
    logged_names = {name for metrics in tests.values() for name in metrics}
    # A column for each agent would not fit on the screen.
    logged_names = {name for name in logged_names if not name.startswith(f"{AGENT_RETURN}/")}
    names = ["episodes", "return", "return_sum", "win_rate", "length"]
    names += sorted(name for name in logged_names if "/" in name)
    if "elo" in logged_names:
        names.append("elo")
    results = table([title], [name.removeprefix("info/") for name in names])
    for team, metrics in tests.items():
        results.add_row(_styled_name(team), *(format_number(metrics.get(name)) for name in names))
    return results


def _styled_name(team: str) -> Text:
    return Text(team, style=f"bold {team}" if team in COLOURS else "bold")


def _agents_text(agents: Sequence[str]) -> str:
    return ", ".join(agents) if len(agents) <= 2 else f"{agents[0]} to {agents[-1]} ({len(agents)})"
