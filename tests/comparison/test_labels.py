import json
from pathlib import Path

import pytest

from runner.cli.options import read_option
from tests.fakes.stored_runs import store_scores


def store_anchored(weight, task):
    typed = {"team.algorithm": "anchored:Anchored", "team.weight": weight}
    store_scores("mappo", [weight], task=task, typed=typed)


@pytest.fixture
def sweep():
    for task in ("spread", "tag"):
        store_scores("ippo", [1], task=task)
        store_scores("mappo", [2], task=task)
        store_anchored(0.1, task)
        store_anchored(0.15, task)


def names(rows):
    return [(row["task"], row["method"]) for row in rows]


def test_named_methods_and_tasks_come_first_under_their_labels(sweep, report):
    flags = "--method 'Anchored +team.weight=0.1 as Ours' --method mappo --task 'tag as Tag'"
    out, rows = report(f"outputs {flags}")
    methods = ["Ours", "mappo", "ippo", "mappo algorithm=anchored:Anchored weight=0.15"]
    assert names(rows) == [(task, method) for task in ("Tag", "spread") for method in methods]
    assert [row["score"] for row in rows[:2]] == ["0.1", "2"]
    assert " & ".join(["Task", *methods]) in Path("report/table.tex").read_text()
    normalised = out.split("Normalised")[1]
    assert normalised.index("Ours") < normalised.index("mappo") < normalised.index("ippo")


def test_only_the_named_ones_can_be_kept(sweep, report):
    rows = report("outputs --only --method 'mappo as ippo' --method 'ippo as mappo' --task tag")[1]
    assert names(rows) == [("tag", "ippo"), ("tag", "mappo")]
    assert [row["score"] for row in rows] == ["2", "1"]


def test_methods_of_different_tasks_can_share_a_label(report):
    store_anchored(0.1, "spread")
    store_anchored(0.3, "tag")
    rows = report("outputs --method 'weight=0.1 as Ours' --method 'weight=0.3 as Ours'")[1]
    assert names(rows) == [("spread", "Ours"), ("tag", "Ours")]


def test_another_class_never_passes_for_its_option(report):
    store_anchored(0.1, "spread")
    assert names(report()[1]) == [("spread", "mappo algorithm=anchored:Anchored")]


def test_a_curriculum_is_another_method_on_every_task(report):
    for task, key in (("spread", "agents"), ("tag", "predators")):
        store_scores("mappo", [1], task=task, flow={"stages": [{"env": {key: 2}}, {}]})
    store_scores("mappo", [1], task="spread", flow={"stages": []})
    store_scores("mappo", [1, 2], task="spread")  # from before that key
    expected = {("spread", "mappo"), ("spread", "mappo stages"), ("tag", "mappo stages")}
    assert set(names(report()[1])) == expected


def test_training_with_partners_is_another_method_on_every_task(report):
    for task in ("spread", "tag"):
        store_scores("mappo", [1], task=task, flow={"partners": [f"pool_of_{task}"]})
    store_scores("mappo", [1], task="spread", flow={"partners": []})
    expected = [("spread", "mappo"), ("spread", "mappo partners"), ("tag", "mappo partners")]
    out, rows = report()
    assert names(rows) == expected
    assert "and not as a whole team: mappo partners." in out


def test_a_curriculums_task_is_the_game_of_its_last_stage(report):
    stages = [{"env": {"agents": 2}, "target": 1}, {"env": {"agents": 5}}]
    store_scores("mappo", [1, 1], env={"agents": 3}, flow={"stages": stages})
    store_scores("mappo", [1], env={"agents": 3})
    store_scores("mappo", [1], env={"agents": 5})
    stuck = Path("outputs/0001/summary.json")
    starts = {"stages": [{"start": 0}, {"start": None}]}
    stuck.write_text(json.dumps(json.loads(stuck.read_text()) | starts))
    out, rows = report()
    assert [(row["task"], row["method"], row["mark"][:27]) for row in rows] == [
        ("game agents=3", "mappo", ""),
        ("game agents=5", "mappo", ""),
        ("game agents=5", "mappo stages", ""),
        ("game agents=5", "mappo stages", "ended before its last stage"),
    ]
    assert "Each stage is tested on its own game: mappo stages." in out


def test_curricula_that_begin_in_other_games_are_other_methods(report):
    for agents in (2, 3):
        stages = [{"steps": 50}, {"env": {"agents": 5}}]
        store_scores("mappo", [agents], env={"agents": agents}, flow={"stages": stages})
    assert [(row["method"], row["score"]) for row in report()[1]] == [
        ("mappo stages flow.stages.0.env.agents=2", "2"),
        ("mappo stages flow.stages.0.env.agents=3", "3"),
    ]


def test_a_curriculums_name_has_the_keys_in_which_it_differs_from_direct_training(report):
    store_scores("mappo", [1])
    stages = [{"steps": 50}, {}]
    store_scores("mappo", [1], flow={"stages": stages}, typed={"team.encoder": "deep_sets"})
    assert [row["method"] for row in report()[1]] == ["mappo", "mappo stages encoder=deep_sets"]


def test_declared_entities_make_another_method_and_no_other_task(report):
    store_scores("mappo", [1])
    for count in (1, 2):
        env = {"obs_entities": {"others": {"count": count, "size": 2}}}
        store_scores("mappo", [1], env=env, typed={"team.encoder": "gnn"})
    assert names(report()[1]) == [
        ("game", "mappo"),
        ("game", "mappo encoder=gnn obs_entities.others.count=1"),
        ("game", "mappo encoder=gnn obs_entities.others.count=2"),
    ]


def test_jaxmarls_reward_shaping_makes_another_method_and_no_other_task(report):
    game = read_option("env", "jaxmarl", None)["game"]
    for shaping in (0, 1):
        store_scores("ippo", [1], env={"game": game, "shaping": shaping})
    assert names(report()[1]) == [("game", "ippo shaping=0"), ("game", "ippo shaping=1")]


def test_a_users_key_named_shaping_makes_another_task(report):
    for shaping in (0, 1):
        store_scores("ippo", [1], env={"game": "mine:Game", "shaping": shaping})
    assert names(report()[1]) == [("game shaping=0", "ippo"), ("game shaping=1", "ippo")]


def test_wrong_names_are_refused_with_the_near_ones(sweep, report):
    errors = {
        "--method ipo": "The nearest are:\n  ippo\n",
        "--task sprad": "The nearest are:\n  spread\n  tag",
        "--method Anchored": "matches 2 methods",
        "--method 'ippo as'": "should be NAME or",
        "--method ippo --method 'ippo as IPPO'": "names ippo twice",
        "--method 'ippo as mappo'": "gives 2 methods on spread the name mappo",
        "--task 'tag as spread'": "gives 2 tasks the name spread",
        "--only": "Add one of them",
        "--width nan": "should be 2.5 to 20 inches",
    }
    for flags, error in errors.items():
        assert error in report(f"outputs {flags}", status=2)[0]
    assert not Path("report").exists()
