import shlex
import warnings
from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text

from runner.cli.report import parser, read_study
from runner.comparison import figures, styles
from tests.fakes.stored_runs import store_run, store_scores


@pytest.fixture
def drawn(monkeypatch):
    """Gives matplotlib's figures by name, laid out but not saved."""

    def lay_out(figure):
        figure.draw_without_rendering()
        return figure

    def draw(flags=""):
        study = read_study(parser().parse_args(shlex.split(f"outputs {flags}")))
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            return {drawing.name: drawing.files for drawing in figures.figures(study)}

    monkeypatch.setattr(figures, "_saved", lay_out)
    return draw


def legend_looks(figure):
    (legend,) = figure.legends
    return {
        text.get_text(): (to_hex(line.get_color()), line.get_marker())
        for text, line in zip(legend.get_texts(), legend.get_lines(), strict=True)
    }


def test_a_curve_and_its_band_lie_within_the_axes_and_a_method_has_one_look(drawn):
    for seed in range(3):
        returns = [-500, 1, 2, 3, 10 * seed]
        lines = [{"steps": step, "test/red/return": value} for step, value in enumerate(returns)]
        store_run("b", seed, [{"steps": 0, "train/red/drift": 1}, *lines])
    store_scores("a", [1, 2])
    drawings = drawn("--curve drift")
    low, high = drawings["curves"].axes[0].get_ylim()
    assert low < -500 and high > 10 + 4.303 * 10 / np.sqrt(3)

    looks = legend_looks(drawings["curves"])
    assert looks == legend_looks(drawings["profiles"]) and looks["a"] != looks["b"]
    assert legend_looks(drawings["curves_drift"]) == {"b": looks["b"]}
    for name in ("curves_drift", "aggregates", "improvement"):  # b is the best, so it comes first
        line = next(line for line in drawings[name].axes[0].lines if line.get_marker() != "None")
        assert (to_hex(line.get_color()), line.get_marker()) == looks["b"]


def test_methods_differ_without_colour_and_beyond_the_palette():
    looks = [styles.line_style(index) for index in range(40)]
    assert len({look["color"] for look in looks[:8]}) == 8
    assert len({(look["linestyle"], look["marker"]) for look in looks}) == 40


@pytest.mark.more
def test_long_names_in_any_script_fit_a_column_and_stay_apart(drawn):
    long_names = [f"mappo algorithm=anchored:Anchored weight={w} hidden=[256,256]" for w in (1, 2)]
    methods = [*long_names, "我们的方法", "طريقتنا", "हमारी विधि", "Наш метод", "🚀", "$^$"]
    for task in ("协作", "lbf task=2s-8x8-2p-2f-coop food_rule=lbforaging2", "c"):
        for score, method in enumerate(methods):
            store_scores(method, [score], task=task)
    for figure in drawn().values():
        assert figure.get_figwidth() == 3.25
        assert len(legend_looks(figure)) == len(methods)
        titles = [axes.title for axes in figure.axes if axes.get_title()]
        for text in [*titles, *figure.legends[0].findobj(Text)]:
            box = text.get_window_extent()
            assert figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1)


@pytest.mark.whole_endings
@pytest.mark.more
def test_pdfs_are_vectors_with_truetype_fonts_and_stale_figures_go(report):
    store_scores("a", [1, 2, 3])
    report("outputs --curve red/return --width 5.5")
    pdf = Path("report/curves_red_return.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf and b"/Subtype /Image" not in pdf
    assert b"/MediaBox [ 0 0 396 " in pdf
    Path("report/curves_mine.pdf").touch()
    report()
    assert [path.name for path in Path("report").glob("curves_*")] == ["curves_mine.pdf"]
