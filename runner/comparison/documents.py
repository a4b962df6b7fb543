"""A report's files for people: the page, the table for LaTeX, and the scores as CSV."""

import base64
import html
from collections.abc import Iterator, Mapping

from runner.comparison.figures import CAPTIONS
from runner.comparison.study import Sheet, Study

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .8em; text-align: left; overflow-wrap: anywhere }
th { border-bottom: 1px solid } tr:nth-child(even) { background: #f4f4f4 }
.number { text-align: right; white-space: nowrap }
figure { margin: 2em 0 } img { max-width: 100%; zoom: .6 } figcaption, li { color: #555 }
"""
METHOD = (
    "A group's interval is Student's, for the mean of its seeds. Scores are normalised for each "
    "task, so that 0 and 1 are the worst and the best that any run scored in any test."
)
SPECIAL = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after a line's end, they would be its options
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def page(study: Study, pictures: Mapping[str, bytes]) -> str:
    parts = [
        "<!doctype html><html lang=en><meta charset=utf-8><title>marl-report</title>",
        f"<style>{STYLE}</style><h1>A comparison of {len(study.runs):,} runs</h1>",
        *map(_html_table, study.sheets()),
        "<ul>" + "".join(f"<li>{html.escape(note)}" for note in [METHOD, *study.notes()]) + "</ul>",
    ]
    for name, png in pictures.items():
        source, caption = base64.b64encode(png).decode(), html.escape(CAPTIONS[name])
        image = f'<img alt="{name}" src="data:image/png;base64,{source}">'
        parts.append(f"<figure>{image}<figcaption>{caption}</figcaption></figure>")
    return "\n".join([*parts, "</html>\n"])


def _html_table(sheet: Sheet) -> str:
    def row(cells: list[str], tag: str) -> str:
        kinds = (" class=number" * (place >= sheet.words) for place in range(len(cells)))
        pairs = zip(kinds, map(html.escape, cells), strict=True)
        return "<tr>" + "".join(f"<{tag}{kind}>{text}</{tag}>" for kind, text in pairs) + "</tr>"

    rows = "\n".join([row(sheet.heading, "th"), *(row(cells, "td") for cells in sheet.rows)])
    return f"<h2>{html.escape(sheet.title)}</h2><table>{rows}</table>"


def latex(study: Study) -> str:
    """Tables for the package booktabs. Those that mark runs are among them."""
    lines = []
    for sheet in study.sheets():
        columns = "l" * sheet.words + "r" * (len(sheet.heading) - sheet.words)
        heading, *rows = (
            " & ".join(cell.translate(str.maketrans(SPECIAL)) for cell in cells) + r" \\"
            for cells in (sheet.heading, *sheet.rows)
        )
        lines += [f"% {sheet.title}", rf"\begin{{tabular}}{{{columns}}}", r"\toprule", heading]
        lines += [r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join(lines)


def results(study: Study) -> Iterator[list[object]]:
    """A row for every run that was found."""
    yield ["task", "method", "seed", "steps", "figure", "score", "counted", "mark", "folder"]
    for group in study.groups:
        scores = dict(zip(group.counted, group.scores.tolist(), strict=True))
        for run in group.runs:
            place = [group.task, group.method, run.config["seed"], run.summary["steps"]]
            yield [*place, group.figure, scores.get(run), run.counts, run.mark, str(run.path)]
    yield from ([None] * 6 + [False, r.mark, str(r.path)] for r in study.runs if not r.config)
