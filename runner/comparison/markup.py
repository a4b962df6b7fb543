"""Writes text and the table of scores in LaTeX and in Markdown."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence

from runner.comparison.score_table import LESS_IS_BETTER, UNTESTED, Cell, ScoreTable

LATEX_ESCAPES = str.maketrans(
    {
        **{char: f"\\{char}" for char in "#$%&_{}"},
        **{char: f"{{{char}}}" for char in "[]*"},  # after a line break, they would be its options
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "±": r"$\pm$",
        LESS_IS_BETTER: r"$\downarrow$",
        UNTESTED: r"$\dagger$",
        "\n": " ",
    }
)
# pdfLaTeX has Greek letters only as symbols, and only those that do not look like Latin ones.
GREEK_SYMBOLS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
LONE_GREEK_LETTER = re.compile(f"(?<![\u0370-\u03ff])[{GREEK_SYMBOLS}](?![\u0370-\u03ff])")
NOT_IN_PDFLATEX = re.compile("[^\0-\u017f\u2013\u2014\u2018\u2019\u201c\u201d\u2026]")
MARKDOWN_SPECIALS = re.compile(r"[\\`*_\[\]<>|#$&~]")
MINUS = "\N{MINUS SIGN}"
DASH = "\N{EN DASH}"


def latex_text(text: str) -> str:
    escaped = text.translate(LATEX_ESCAPES)
    escaped = re.sub("-(?=-)", "-{}", escaped)  # two hyphens would become a dash
    return LONE_GREEK_LETTER.sub(lambda match: _greek_symbol(match[0]), escaped)


def _greek_symbol(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return f"$\\{name.capitalize() if letter.isupper() else name}$"


def latex_notes(names: Iterable[str]) -> list[str]:
    if others := [name for name in names if NOT_IN_PDFLATEX.search(latex_text(name))]:
        return [
            f"pdfLaTeX may lack characters of {', '.join(others)}. Compile the tables with "
            "LuaLaTeX or XeLaTeX, and a font that has them."
        ]
    return []


def latex_tabular(alignment: str, heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table for the package booktabs. Its cells are LaTeX already."""
    lines = [
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        " & ".join(heading) + r" \\",
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def latex_table(table: ScoreTable) -> str:
    """A bare `tabular`, which fits into any float. Its caption is a comment above it."""
    caption = textwrap.wrap(latex_text(table.caption), 98, break_on_hyphens=False)
    heading = [latex_text(name) for name in (table.corner, *table.columns)]
    rows = [[latex_text(name), *map(_latex_cell, cells)] for name, cells in table.rows]
    comment = "".join(f"% {line}\n" for line in caption)
    return comment + latex_tabular("l" + "c" * len(table.columns), heading, rows)


def _latex_cell(cell: Cell | None) -> str:
    if cell is None:
        return "--"
    mean = rf"\mathbf{{{cell.mean}}}" if cell.is_bold else cell.mean
    margin = rf" \pm {cell.margin}" if cell.margin else ""
    mark = r"^\dagger" if cell.is_untested else ""
    return f"${mean}{margin}{mark}$"


def markdown_text(text: str) -> str:
    return MARKDOWN_SPECIALS.sub(r"\\\g<0>", text).replace("\n", " ")


def markdown_table(table: ScoreTable) -> str:
    """The table, with columns that line up in a terminal too, and its caption."""
    rows = [[markdown_text(name) for name in (table.corner, *table.columns)]]
    for name, cells in table.rows:
        rows.append([markdown_text(name), *(cell_text(cell, "**{}**") for cell in cells)])
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    lines = []
    for name, *texts in rows:
        padded = [name.ljust(widths[0]), *map(str.rjust, texts, widths[1:])]
        lines.append(f"| {' | '.join(padded)} |")
    return "\n".join([*lines, "", markdown_text(table.caption), ""])


def cell_text(cell: Cell | None, bold_format: str) -> str:
    if cell is None:
        return DASH
    mean = cell.mean.replace("-", MINUS)
    margin = f" ± {cell.margin}" if cell.margin else ""
    mark = UNTESTED if cell.is_untested else ""
    return f"{bold_format.format(mean) if cell.is_bold else mean}{margin}{mark}"
