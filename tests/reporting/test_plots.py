import json
from pathlib import Path

from matplotlib.figure import Figure

from runner.reporting.plots import plot_curves


def test_a_game_of_test_on_has_panels_of_its_own(monkeypatch):
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    metrics = {
        "test/red/test_on/big/return": -7,
        "test/red/test_on/big/win_rate": 0,
        "test/red/test_on/big/info/return": 9,
        "test/red/return": 3,
        "test/red/win_rate": 1,
    }
    for won in (1, 0):
        point = {"steps": 5} | metrics | {"test/red/win_rate": won}
        Path("metrics.jsonl").write_text(json.dumps(point))
        plot_curves(Path())
    with_wins, without_wins = (
        {axes.get_ylabel(): [line.get_ydata()[0] for line in axes.lines] for axes in figure.axes}
        for figure in figures
    )
    assert without_wins == {"return": [3], "return on big": [-7]}
    assert with_wins == without_wins | {"win_rate": [1], "win_rate on big": [0]}
