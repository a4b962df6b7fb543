"""Renders a study as an HTML page, as LaTeX tables and as CSV rows."""

import base64
import html
import re
from collections.abc import Iterator, Sequence
from typing import Any

from runner.comparison.figures import Drawing
from runner.comparison.groups import natural_order
from runner.comparison.markup import cell_text, latex_tabular, latex_text
from runner.comparison.score_table import ScoreTable
from runner.comparison.study import Study, TextTable

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .8em; text-align: left; overflow-wrap: anywhere }
th { border-bottom: 1px solid } tr:nth-child(even) { background: #f4f4f4 }
.number { text-align: right; white-space: nowrap }
figure { margin: 2em 0 } img { max-width: 100%; zoom: .55 } figcaption, li { color: #555 }
"""
METHOD_NOTE = (
    "A group's interval is Student's, for the mean of its seeds. Scores are normalised for each "
    "task, so that 0 and 1 are the worst and the best that any run scored in any test."
)


def html_page(study: Study, drawings: Sequence[Drawing]) -> str:
    """The whole report as one page, with its figures embedded."""
    notes = "".join(f"<li>{html.escape(note)}" for note in [METHOD_NOTE, *study.notes()])
    parts = [
        "<!doctype html><html lang=en><meta charset=utf-8><title>marl-report</title>",
        f"<style>{STYLE}</style><h1>A comparison of {len(study.runs):,} runs</h1>",
        *map(_html_table, study.tables()),
        _html_paper_table(study.paper_table()) if study.scored else "",
        f"<ul>{notes}</ul>",
    ]
    for name, caption, files in drawings:
        encoded = base64.b64encode(files["png"]).decode()
        image = f'<img alt="{name}" src="data:image/png;base64,{encoded}">'
        parts.append(f"<figure>{image}<figcaption>{html.escape(caption)}</figcaption></figure>")
    return "\n".join([*parts, "</html>\n"])


def figure_names(page: str) -> list[str]:
    """The names of the figures in a report's page."""
    return re.findall(r'<figure><img alt="(\w+)"', page)


def _html_paper_table(table: ScoreTable) -> str:
    columns = "".join(f"<th class=number>{html.escape(name)}</th>" for name in table.columns)
    rows = [f"<tr><th>{table.corner}</th>{columns}</tr>"]
    for name, cells in table.rows:
        texts = [cell_text(cell, "<strong>{}</strong>") for cell in cells]
        numbers = "".join(f"<td class=number>{text}</td>" for text in texts)
        rows.append(f"<tr><td>{html.escape(name)}</td>{numbers}</tr>")
    caption = html.escape(table.caption)
    return f"<h2>Tasks by methods</h2><table>{''.join(rows)}</table><p>{caption}"


def _html_table(table: TextTable) -> str:
    def row(cells: list[str], tag: str) -> str:
        elements = []
        for column, text in enumerate(cells):
            attribute = "" if column < table.text_columns else " class=number"
            elements.append(f"<{tag}{attribute}>{html.escape(text)}</{tag}>")
        return f"<tr>{''.join(elements)}</tr>"

    rows = "\n".join([row(table.heading, "th"), *(row(cells, "td") for cells in table.rows)])
    return f"<h2>{html.escape(table.title)}</h2><table>{rows}</table>"


def latex_tables(study: Study) -> str:
    """All of the study's tables, that of the marked runs too, for the package booktabs."""
    parts = []
    for table in study.tables():
        alignment = "l" * table.text_columns + "r" * (len(table.heading) - table.text_columns)
        heading, *rows = [list(map(latex_text, row)) for row in (table.heading, *table.rows)]
        parts.append(f"% {table.title}\n{latex_tabular(alignment, heading, rows)}")
    return "\n".join(parts)


def curve_rows(study: Study) -> Iterator[list[object]]:
    """The heading, then a row for every point of every curve, with the value of each seed."""
    curves = study.all_curves()
    seeds = sorted({run.config["seed"] for curve in curves for run in curve.runs}, key=_seed_order)
    heading = ["task", "method", "metric", study.options.x_axis, "seeds", "mean", "low", "high"]
    yield [*heading, *(f"seed_{seed}" for seed in seeds)]
    for curve in curves:
        by_seed = {run.config["seed"]: curve.values[i] for i, run in enumerate(curve.runs)}
        summary = [curve.seed_counts, *curve.estimate()]
        for index, x in enumerate(curve.x.tolist()):
            yield [
                curve.group.task,
                curve.group.method,
                curve.tag,
                int(x) if x % 1 == 0 else x,
                *(column[index].item() for column in summary),
                *(by_seed[seed][index].item() if seed in by_seed else None for seed in seeds),
            ]


def _seed_order(seed: object) -> list[Any]:
    return natural_order(str(seed))


def csv_rows(study: Study) -> Iterator[list[object]]:
    """The heading, then a row for every run that was found."""
    yield ["task", "method", "seed", "steps", "figure", "score", "counted", "mark", "folder"]
    for group in study.groups:
        scores = dict(zip(group.counted, group.scores.tolist(), strict=True))
        for run in group.runs:
            yield [
                group.task,
                group.method,
                run.config["seed"],
                run.summary["steps"],
                group.metric,
                scores.get(run),
                run.is_counted,
                run.mark,
                str(run.path),
            ]
    for run in study.runs:
        if not run.config:  # it could not be read, so it is in no group
            yield [None] * 6 + [False, run.mark, str(run.path)]
