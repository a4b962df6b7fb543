import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from runner.comparison import figures
from tests.fakes.harness import BRIEF, custom, run

LINE = f"env=matrix {custom('Playlist')} {BRIEF} flow.steps=8 flow.test_every=4"


def copy_run(folder, name, config=None, **summary):
    """A copy of a run, with changes."""
    copy = shutil.copytree(folder, Path("outputs", name))
    for file, changes in (("config.yaml", config or {}), ("summary.json", summary)):
        (copy / file).write_text(json.dumps(yaml.safe_load((copy / file).read_text()) | changes))
    return copy


@pytest.mark.whole_endings
@pytest.mark.more
def test_a_sweep_over_two_games_gives_every_file(report):
    """After two ticks, one team plays the better cell, and the other keeps to the worse."""
    sweep = "+team.actions=[0],[1,0,1] seed=0,1 'env.payoffs=[[1,0],[0,2]],[[10,0],[0,30]]'"
    run(f"-m {LINE} {sweep}")
    out, rows = report()
    assert [(row["task"], row["method"], row["score"]) for row in rows if row["seed"] == "1"] == [
        ("matrix payoffs=[[1,0],[0,2]]", "custom actions=[0]", "1.0"),
        ("matrix payoffs=[[1,0],[0,2]]", "custom actions=[1,0,1]", "2.0"),
        ("matrix payoffs=[[10,0],[0,30]]", "custom actions=[0]", "10.0"),
        ("matrix payoffs=[[10,0],[0,30]]", "custom actions=[1,0,1]", "30.0"),
    ]
    assert "Normalised scores over 2 tasks" in out and "1.000 [1.000, 1.000]" in out
    for name in figures.CAPTIONS:
        assert Path(f"report/{name}.pdf").read_bytes().startswith(b"%PDF")
    assert Path("report/report.html").read_text().count("data:image/png") == 4
    tasks = json.loads(Path("report/marl_eval.json").read_text())["marl-run"]
    steps = tasks["matrix payoffs=[[1;0];[0;2]]"]["custom actions=[1;0;1]"]["seed_1"]
    assert list(steps) == ["step_1", "step_2", "step_3", "absolute_metrics"]
    assert steps["step_2"] == {"step_count": 4, "return": [1] * 4, "win_rate": [0] * 4}
    assert steps["absolute_metrics"]["return"] == [2] * 40


def test_broken_repeated_and_unevenly_tested_runs_are_marked_and_left_out(report):
    folder = run(f"{LINE} +team.actions=[0] hydra.run.dir=outputs/a").folder
    copy_run(folder, "b", {"seed": 1})
    copy_run(folder, "c", {"seed": 2}, status="failed")
    copy_run(folder, "d", {"seed": 3}, status="running")
    copy_run(folder, "e", {"threads": 3})
    (copy_run(folder, "f") / "summary.json").write_text("{")
    run(f"{LINE} +team.actions=[0] seed=4 flow.test_every=0 hydra.run.dir=outputs/g")
    out, rows = report()
    assert [(row["mark"][:15], row["counted"]) for row in rows] == [
        *[("", "True")] * 2,
        *[(mark, "False") for mark in ("failed", "unfinished", "repeats the see")],
        *[(mark, "False") for mark in ("unevenly tested", "cannot be read ")],
    ]
    assert "2 of 6*" in out and "outputs/f" in Path("report/report.html").read_text()
    assert "3 of 6*" in report("outputs --keep-uneven")[0]


def test_typed_keys_name_a_method_on_every_task(report):
    for game, action in (("matrix", 0), ("climbing", 0), ("climbing", 1), ("penalty", 1)):
        run(f"env={game} team=constant team.action={action} {BRIEF}")
    assert [row["method"][-1] for row in report()[1]] == ["0", "1", "0", "1"]


@pytest.mark.more
def test_a_seed_that_reaches_its_target_early_is_marked_but_counts(report):
    run(f"-m env=matrix team=random {BRIEF} flow.test_every=20 flow.target=0.7 seed=0,1,2,3")
    rows = report()[1]
    assert {row["steps"] for row in rows} == {"0", "200"}
    assert {(row["counted"], bool(row["mark"])) for row in rows if row["steps"] == "0"} == {
        ("True", True)
    }


def test_links_are_followed_and_the_later_of_two_equal_seeds_counts(report):
    first, _ = (run(f"{LINE} +team.actions=[0] hydra.run.dir={name}").folder for name in "ab")
    (first / "test_episodes.jsonl").write_text("{\n")
    Path("outputs").mkdir()
    for name, target in (("a", "../a"), ("b", "../b"), ("circle", ".")):
        Path("outputs", name).symlink_to(target)
    assert [row["mark"] for row in report()[1]] == ["repeats the seed of outputs/b", ""]
    assert "is not exported" in report("a")[0]


def test_one_seed_gives_no_interval_and_the_best_policy_can_be_scored(report):
    run(f"{LINE} +team.actions=[0,1,0] flow.best_episodes=3")
    out, (row,) = report()
    assert "One seed gives no interval" in out and row["score"] == "1.0"
    assert report("outputs --pick best")[1][0]["score"] == "2.0"
    assert report("outputs --figure red/length")[1][0]["figure"] == "red/length"


@pytest.mark.more
def test_where_less_is_better_the_lowest_comes_first(report):
    run(f"-m env=kuhn team=random,constant {BRIEF} flow.objective=nash_conv")
    normalised = report()[0].split("Normalised")[1]
    assert normalised.index("random") < normalised.index("constant")  # 0.917 against 1


@pytest.mark.whole_endings
def test_names_stay_text(report):
    folder = run(f"{LINE} +team.actions=[0] hydra.run.dir=plain").folder
    names = ["<b>x</b>", "[red]y", "=1+1", "_a_b", "50%", "$^$", "_A_B"]
    for index, name in enumerate(names):
        origin = copy_run(folder, str(index)) / "origin.json"
        origin.write_text(origin.read_text().replace('"custom"', json.dumps(name)))
    out, rows = report()
    page, latex = (Path("report", name).read_text() for name in ("report.html", "results.tex"))
    assert all(name in out for name in names)
    assert "<b>" not in page and "&lt;b&gt;x" in page
    assert all(text in latex for text in (r"\_a\_b", r"50\%", "{[}red{]}", r"\textless{}b"))
    assert "'=1+1" in [row["method"] for row in rows]
    assert len(json.loads(Path("report/marl_eval.json").read_text())["marl-run"]["matrix"]) == 7


def test_wrong_input(report):
    assert "is no folder" in report("nowhere", 2)[0]
    assert "There is no run" in report(".", 2)[0]
    folder = run(f"{LINE} +team.actions=[0]").folder
    assert "Did you mean red/return?" in report("outputs --figure red/retrun", 2)[0]
    assert "is a run's folder" in report(f"outputs --out {folder}", 2)[0]
    assert "has no red/return of its best" in report("outputs --pick best", 1)[0]


def difference_rows():
    """The rows of the page's table of differences, as lists of cells."""
    page = Path("report/report.html").read_text()
    table = page.partition("differ in budget or in tuned keys")[2].partition("</table>")[0]
    return [re.findall("<td>(.*?)</td>", row) for row in table.splitlines()[1:]]


@pytest.mark.more
def test_methods_that_differ_in_budget_or_in_tuned_keys_are_named(report):
    line = "env=spread env.max_steps=2 flow.test_episodes=1 flow.test_every=0 flow.best_episodes=0"
    run(f"-m {line} flow.envs=2 flow.steps=2 team=ippo,mappo")
    assert "differ" not in report()[0]

    run(f"{line} flow.envs=1 flow.steps=4 use_tuned=false team.rollout=25 team.lr=0.5")
    assert "Methods that differ in budget or in tuned keys" in report()[0]
    tuned, plain = "ippo, mappo", "mappo rollout=25 lr=0.5 use_tuned=false"
    expected = [
        ["spread", "flow.steps", "budget", "2", tuned],
        ["spread", "flow.steps", "budget", "4", plain],
        ["spread", "flow.envs", "tuned", "2", tuned],
        ["spread", "flow.envs", "tuned", "1", plain],
        ["spread", "team.lr", "tuned", "linear(start=0.003, end=0, over=1, unit=budget)", tuned],
        ["spread", "team.lr", "tuned", "0.5", plain],
        ["spread", "team.gamma", "tuned", "0.9", tuned],
        ["spread", "team.gamma", "tuned", "0.99", plain],
    ]
    assert sorted(difference_rows()) == sorted(expected)

    for file in Path("outputs").rglob("origin.json"):  # as the first release wrote it
        origin = json.loads(file.read_text())
        del origin["tuned_keys"]
        file.write_text(json.dumps(origin))
    report()
    assert sorted(difference_rows()) == sorted(expected)


@pytest.mark.more
def test_the_keys_of_a_users_tuned_file_are_compared_team_by_team(report):
    Path("my/tuned/rock_paper_scissors").mkdir(parents=True)
    Path("my/tuned/rock_paper_scissors/constant.yaml").write_text("action: 2")
    line = f"--config-dir my env=rock_paper_scissors team=constant {BRIEF}"
    run(f"{line} team@blue=constant")
    run(f"{line} +blue.action=1")
    report()
    assert [row[1:] for row in difference_rows()] == [
        ["blue.action", "tuned", "1", "constant"],
        ["blue.action", "tuned", "2", "constant blue=constant"],
    ]
