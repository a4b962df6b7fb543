import json
from pathlib import Path

import pytest

from tests.fakes.harness import PACE, resume, run
from tests.fakes.stored_runs import store_run, store_scores


def store_drift(seed, drifts, seconds_per_step=1, method="ours"):
    """A run of 30 steps, with a return of 0 and then 10, that logs `drifts` by step."""
    lines = [{"steps": 0, "test/red/return": 0}]
    lines += [{"steps": step, "train/red/drift": drift} for step, drift in drifts.items()]
    lines += [{"steps": 30, "test/red/return": 10}]
    store_run(
        method, seed, [line | {"seconds": line["steps"] * seconds_per_step} for line in lines]
    )


def columns(rows, metric, *names):
    return [tuple(row[name] for name in names) for row in rows if row["metric"] == metric]


def test_the_csv_has_the_mean_its_interval_and_each_seed(report):
    store_scores("a", [9, 10, 11])
    first, last = report(file="curves.csv")[1]
    assert ",".join(first.values()) == "game,a,test/red/return,0,3,0.0,0.0,0.0,0.0,0.0,0.0"
    assert [float(last[name]) for name in ("steps", "mean", "low", "high", "seed_2")] == (
        pytest.approx([100, 10, 7.5159, 12.4841, 11], abs=1e-4)
    )


def test_a_training_metric_is_of_the_seeds_that_have_it(report):
    store_drift(0, {10: 1, 20: 2, 30: 3})
    store_drift(1, {10: 3, 20: None})
    store_drift(0, {}, method="baseline")
    out, rows = report("outputs --curve drift", file="curves.csv")
    assert columns(rows, "train/red/drift", "method", "steps", "seeds", "mean", "seed_1") == [
        ("ours", "10", "2", "2.0", "3.0"),
        ("ours", "20", "1", "2.0", ""),
        ("ours", "30", "1", "3.0", ""),
    ]
    assert "No curve of drift: baseline." in out and "not of all seeds" in out


def test_against_seconds_a_finished_run_keeps_its_score_but_not_its_loss(report):
    store_drift(0, {10: 1, 30: 3})
    store_drift(1, {10: 1, 30: 3}, seconds_per_step=2)
    rows = report("outputs --curve train/drift --x-axis seconds", file="curves.csv")[1]
    assert columns(rows, "test/red/return", "seconds", "seed_0", "seed_1") == [
        ("0", "0.0", "0.0"),
        ("30", "10.0", "5.0"),
        ("60", "10.0", "10.0"),
    ]
    assert columns(rows, "train/red/drift", "seconds", "seed_0", "seed_1") == [
        ("10", "1.0", ""),
        ("20", "2.0", "1.0"),
        ("30", "3.0", "1.5"),
        ("60", "", "3.0"),
    ]


def test_a_seed_that_is_slow_to_start_counts_with_its_untrained_score(report):
    for seed, start in enumerate((0, 50)):
        untrained = {"steps": 0, "seconds": start, "test/red/return": 0}
        trained = {"steps": 9, "seconds": start + 10, "test/red/return": 8}
        store_run("a", seed, [untrained, trained])
    rows = report("outputs --x-axis seconds", file="curves.csv")[1]
    assert [float(row["mean"]) for row in rows] == [0, 4, 4, 8]


def test_a_test_on_another_game_is_scored_among_the_runs_that_mean_the_same_game(report):
    tag = "test/red/test_on/big/return"
    for seed, agents in enumerate([20, 20, 10]):
        lines = [{"steps": 0, "test/red/return": 1, tag: 5 + seed}]
        store_run("a", seed, lines, flow={"test_on": {"big": {"agents": agents}}})
    store_run("a", 3, [{"steps": 0, "test/red/return": 1}])
    assert [row["method"] for row in report()[1]] == ["a"] * 4
    for name in ("test_on.big.return", "test_on.big.red/return", "red/test_on/big/return"):
        out, rows = report(f"outputs --figure {name}")
        assert [row["score"] for row in rows] == ["5", "6", "", ""]
        assert "means another game in flow.test_on" in out
    rows = report("outputs --curve test_on.big.return", file="curves.csv")[1]
    assert columns(rows, tag, "seeds", "mean") == [("2", "5.5")]
    assert "mean test_on.big.return?" in report("outputs --figure test_on.bg.return", 2)[0]


def test_seeds_whose_stages_end_by_a_target_all_count_and_are_drawn_to_their_ends(report):
    for seed, steps in enumerate([(0, 10, 20), (0, 10, 20), (0, 40)]):
        lines = [{"steps": step, "test/red/return": step} for step in steps]
        store_run("a", seed, lines, flow={"stages": [{"target": 1}, {"steps": 10}]})
    last = report(file="curves.csv")[1][-1]
    assert (last["steps"], last["seed_0"], last["seed_2"]) == ("40", "20.0", "40.0")


def test_the_tests_of_an_earlier_stage_do_not_set_the_tasks_scale(report):
    store_scores("direct", [10])
    returns = {0: -500, 50: 900, 75: 2, 100: 5}
    lines = [{"steps": step, "test/red/return": value} for step, value in returns.items()]
    path = store_run("easy_first", 0, lines, flow={"stages": [{"steps": 50}, {}]}) / "summary.json"
    stages = {"stages": [{"start": 0}, {"start": 50}]}
    path.write_text(json.dumps(json.loads(path.read_text()) | stages))
    report()
    assert r"easy\_first stages & 0.500 " in Path("report/results.tex").read_text()


def test_a_wrong_metric_is_refused_with_the_near_one(report):
    store_drift(0, {10: 1})
    assert "Did you mean drift?" in report("outputs --curve drfit", status=2)[0]
    assert "use --curve drift" in report("outputs --figure drift", status=2)[0]


@pytest.mark.more
def test_the_seconds_of_a_resumed_run_go_on(report):
    folder = run(f"env=matrix team=ippo team.rollout=4 {PACE} flow.steps=120").folder
    logged = resume(folder, "flow.steps=240").curve("train/red/value_loss")
    rows = report("outputs --curve value_loss --x-axis seconds", file="curves.csv")[1]
    drawn = [json.loads(mean) for (mean,) in columns(rows, "train/red/value_loss", "mean")]
    assert max(logged) == 240 and drawn == list(logged.values())
