"""The `marl-report` command."""

import argparse
import json
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from runner.cli.commands import Parser, exit_status
from runner.core.errors import InputError, RunError, WriteError
from runner.core.files import atomic_write, writing
from runner.reporting.tables import csv_bytes, table
from runner.reporting.terminal import plain_console

if TYPE_CHECKING:
    from runner.comparison.study import Study

COLUMN_WIDTH = 3.25  # inches; ICML's column, which is among the narrowest
MIN_WIDTH, MAX_WIDTH = 2.5, 20
DESCRIPTION = """\
Compare runs. Those that differ only by their seed are one method on one task (game).
It prints tables, and writes report.html, with figures and tables for print beside it."""
EXAMPLES = """\
examples:
  marl-report outputs
  marl-report outputs --method 'mappo as MAPPO' --method 'weight=0.1 as Ours' \\
      --task 'spread as Spread' --curve value_loss"""


def parser() -> argparse.ArgumentParser:
    flags = Parser("marl-report", "%(prog)s FOLDER [FOLDER ...] [FLAG ...]", DESCRIPTION, EXAMPLES)
    add = flags.add_argument
    add(
        "folders",
        nargs="+",
        metavar="FOLDER",
        type=_path,
        help="a run, a sweep, or any folder with runs in it",
    )
    add(
        "--out",
        metavar="DIR",
        type=_path,
        default=Path("report"),
        help="the folder to write to; default: report",
    )

    add = flags.add_argument_group("scores").add_argument
    add(
        "--figure",
        metavar="METRIC",
        help="the test metric, such as win_rate, blue/return or test_on.NAME.return; default: the "
        "runs' objective",
    )
    add(
        "--direction",
        choices=["auto", "max", "min"],
        default="auto",
        help="whether higher or lower scores are better; auto: as for the runs' objective",
    )
    add(
        "--pick",
        choices=["last", "best"],
        default="last",
        help="score each run's last policy, or the one that tested best; default: last",
    )
    add("--keep-uneven", action="store_true", help="count runs that were tested unlike the others")

    add = flags.add_argument_group("names and order").add_argument
    add(
        "--method",
        metavar="'NAME as LABEL'",
        action="append",
        default=[],
        help="rename the method whose name has these words; repeat it, in the order that you want",
    )
    add(
        "--task", metavar="'NAME as LABEL'", action="append", default=[], help="the same for a task"
    )
    add("--only", action="store_true", help="leave out the methods or tasks that are not named")

    add = flags.add_argument_group("figures and the table").add_argument
    add(
        "--curve",
        metavar="METRIC",
        action="append",
        default=[],
        help="also draw this logged metric, such as value_loss or train/return; repeat it for more",
    )
    add(
        "--x-axis",
        choices=["steps", "episodes", "seconds"],
        default="steps",
        help="what curves are drawn against; default: steps",
    )
    add(
        "--width",
        metavar="INCHES",
        type=float,
        default=COLUMN_WIDTH,
        help=f"the width of the figures in print; default: {COLUMN_WIDTH}, one column",
    )
    add("--transpose", action="store_true", help="a row for each method in table.tex and table.md")
    return flags


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    return exit_status(lambda: _report(parser().parse_intermixed_args(argv)))


def _report(arguments: argparse.Namespace) -> None:
    if not MIN_WIDTH <= arguments.width <= MAX_WIDTH:
        raise InputError(
            f"--width {arguments.width:g} should be {MIN_WIDTH} to {MAX_WIDTH} inches."
        )
    if arguments.only and not (arguments.method or arguments.task):
        raise InputError("--only keeps what --method and --task name. Add one of them.")

    # The comparison is imported late, here and below, to keep --help quick.
    from runner.comparison.markup import latex_notes
    from runner.comparison.marl_eval import marl_eval

    out = arguments.out
    study = read_study(arguments)
    _make_folder(out)
    export, export_notes = marl_eval(study)

    console = plain_console()
    for text_table in study.tables():
        heading, split = text_table.heading, text_table.text_columns
        rich_table = table(heading[:split], heading[split:])
        for row in text_table.rows:
            rich_table.add_row(*row)
        console.print(text_table.title, rich_table)
    for note in study.notes() + latex_notes(study.names) + export_notes:
        console.print(note, soft_wrap=True)

    _write_files(study, json.dumps(export), out)
    if study.scored:
        paths = ", ".join(str(out / name) for name in ("curves.pdf", "table.tex", "table.md"))
        console.print(f"For print: {paths}", soft_wrap=True)
    console.print(f"Report: {out / 'report.html'}", soft_wrap=True)
    if not study.scored:
        raise RunError("No run can be scored. The table of marked runs says why.")


def read_study(arguments: argparse.Namespace) -> "Study":
    """Find, group, name and score the runs, as the flags ask."""
    from runner.comparison.groups import group_runs
    from runner.comparison.labels import relabel
    from runner.comparison.runs import find_runs
    from runner.comparison.scoring import score_groups
    from runner.comparison.study import Options, Study

    runs = find_runs(arguments.folders)
    groups, order = relabel(group_runs(runs), arguments.method, arguments.task, arguments.only)
    kept = {run for group in groups for run in group.runs}
    runs = [run for run in runs if run in kept or not run.config]  # unreadable ones stay listed
    score_groups(
        groups, arguments.figure, arguments.direction, arguments.pick, arguments.keep_uneven
    )
    options = Options(
        pick=arguments.pick,
        method_order=order,
        curves=arguments.curve,
        x_axis=arguments.x_axis,
        width=arguments.width,
        transpose=arguments.transpose,
    )
    return Study(runs, groups, options)


def _make_folder(out: Path) -> None:
    if (out / "origin.json").exists():
        raise InputError(f"--out {out} is a run's folder, whose files would be lost. Name another.")
    try:
        with writing(out):
            out.mkdir(parents=True, exist_ok=True)
    except WriteError:
        raise
    except OSError as error:
        raise InputError(f"--out {out} cannot be made: {error.strerror}. Name another.") from None


def _write_files(study: "Study", marl_eval_json: str, out: Path) -> None:
    from runner.comparison import documents, figures, markup

    files = {"marl_eval.json": marl_eval_json.encode()}
    drawings = figures.figures(study)
    for drawing in drawings:
        for extension, content in drawing.files.items():
            files[f"{drawing.name}.{extension}"] = content
    files["report.html"] = documents.html_page(study, drawings).encode()
    files["results.tex"] = documents.latex_tables(study).encode()
    files["results.csv"] = csv_bytes(documents.csv_rows(study))
    files["curves.csv"] = csv_bytes(documents.curve_rows(study))
    paper_table = study.paper_table()
    files["table.tex"] = markup.latex_table(paper_table).encode()
    files["table.md"] = markup.markdown_table(paper_table).encode()

    page = out / "report.html"
    earlier_page = page.read_text("utf-8", errors="replace") if page.is_file() else ""
    with ExitStack() as stack:  # no file of an earlier report is replaced until all are written
        for name, content in files.items():
            file = stack.enter_context(atomic_write(out / name))
            file.write(content)
            file.flush()
    for name in documents.figure_names(earlier_page):  # they would pass for this report's
        for extension in figures.FORMATS:
            if f"{name}.{extension}" not in files:
                (out / f"{name}.{extension}").unlink(missing_ok=True)


def _path(text: str) -> Path:
    return Path(text).expanduser()
