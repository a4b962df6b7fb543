"""The runs that each release stored load, resume and are reported. See tests/fixtures."""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import runner
from runner.state.nodes import map_children
from runner.storage.policies import read_policy
from runner.storage.run_folder import RunFolder
from tests.fakes.compiled_games import start_as_the_release_did
from tests.fakes.harness import resume, run
from tests.fakes.simulators import counting, with_simulators
from tests.fixtures.cases import CASES_BY_FORMAT, LEARNS_NOTHING, RAY_CASES
from tests.fixtures.opening import raw_weights, read_json, unpack
from tests.fixtures.restoring import arrays_in, reported, restored

# The warnings that a resume gives today for a run of its own too.
WARNINGS = {
    "dqn_without_replay": "continues without replays",
    "hmp_at_an_ending": "Team blue",
    "mpc_known_model": "An episode was cut",
    "users_game_and_teams": "Team blue",
}
STORED = [(case, format) for format, cases in CASES_BY_FORMAT.items() for case in cases]
RESUMABLE = [(case, format) for case, format in STORED if case != "evaluate"]
ON_RAY = [(case, format) for format in CASES_BY_FORMAT for case in RAY_CASES]


def without_references(root):
    """Each `again` becomes what it refers to."""
    shared = {}

    def resolved(node):
        match node:
            case ["shared", number, inner]:
                shared[number] = resolved(inner)
                return shared[number]
            case ["again", number]:
                return shared.get(number, ["same"])
            case ["captured", inner]:
                return ["captured", without_references(inner)]
        return map_children(resolved, node)

    return resolved(root)


def differences(stored, actual, path=""):
    """The paths at which the restored objects differ from what was stored."""
    match stored, actual:
        case ["either", declared, plain], _:
            yield from differences(declared if actual[0] == "declared" else plain, actual, path)
        case (["lost" | "same"], _) | (["object", _], ["code"]):
            pass
        case ["set", _, stored_entries], ["set", _, actual_entries]:
            yield from differences(sorted(stored_entries), sorted(actual_entries), path)
        case dict(), dict() if stored.keys() == actual.keys():
            for name in stored:
                yield from differences(stored[name], actual[name], f"{path}.{name}")
        case list(), list() if len(stored) == len(actual):
            for pair in zip(stored, actual, strict=True):
                yield from differences(*pair, path)
        case np.ndarray(), np.ndarray():
            if arrays_in(stored) != arrays_in(actual):
                yield path
        case _:
            if isinstance(stored, dict | list) or repr(stored) != repr(actual):
                yield path


@pytest.mark.parametrize(("case", "format"), RESUMABLE)
@pytest.mark.make_test(
    "mappo_recurrent-1",
    "dqn_prioritised-1",
    "masac_recurrent-1",
    "psro-1",
    "users_game_and_teams-1",
    "curriculum-2",
    "sims-2",
)
def test_all_that_the_release_stored_is_in_the_restored_objects(case, format):
    folder = unpack(case, format)[-1]
    with restored(folder) as (flow, resumed):
        captured = resumed.capture(flow, replays=True)
    stored = RunFolder(folder).checkpoints.newest()
    pairs = [(stored[part], captured[part]) for part in ("run", "flow")]
    for team, state in stored["teams"].items():
        if isinstance(state, dict):
            pairs += [(state[part], captured["teams"][team][part]) for part in state]
        else:
            pairs.append((state, captured["teams"][team]))
    for pair in pairs:
        assert list(differences(*map(without_references, pair))) == []


@pytest.mark.parametrize(("case", "format"), RESUMABLE)
@pytest.mark.make_test("mappo_recurrent-1", "qmix-1", "psro-1", "users_game_and_teams-1", "mat-2")
def test_it_resumes_to_its_end_and_is_reported(case, format):
    folder = unpack(case, format)[-1]
    before = (folder / "metrics.jsonl").read_text()
    steps = read_json(folder / "summary.json")["steps"]
    result = with_simulators("resume=run", counting) if case == "external" else resume("run")
    summary = read_json(folder / "summary.json")
    assert f"Resuming at step {steps}." in result.out
    expected = [WARNINGS.get(case, "nothing"), *LEARNS_NOTHING[format]]
    for warning in result.err.splitlines():
        assert any(words in warning for words in expected)
    assert summary["status"] == "finished"
    assert (folder / "metrics.jsonl").read_text().startswith(before)
    if case == "tournament":  # these two have tables of their own, and no tests to report
        assert len(summary["players"]) == 3
    elif case == "cross_play":
        assert np.shape(summary["cross_play"]["returns"]) == (3, 3)
    else:
        scores = [pytest.approx(float(row["score"])) for row in reported("run")]
        assert summary["objective"]["last"] in scores


@pytest.mark.parametrize(("case", "format"), STORED + ON_RAY)
@pytest.mark.make_test(
    "masac_recurrent-1", "mpc-1", "saved_mixture-1", "users_network-1", "attention_and_messages-2"
)
def test_its_policies_load_with_the_weights_that_were_stored(case, format):
    unpack(case, format)
    sys.path.append(str(Path.cwd()))
    files = [*Path().rglob("policies/*/*"), *Path().rglob("pool/*/*")]
    assert files
    for file in files:
        snapshot, _ = read_policy(file, str(file))
        np.testing.assert_equal(list(snapshot.weights.values()), raw_weights(file))
        if not snapshot.algorithm.endswith("Scripted"):  # which needs its game
            assert runner.load_policy(file).agents[0] == snapshot.groups[0]["agents"][0]


PLAYED = ["mappo_recurrent", "ippo_images", "masac_recurrent", "maddpg_and_td3", "mpc", "psro"]
PLAYED_SINCE_2 = ["happo", "mat", "pqn", "attention_and_messages", "graph_and_messages"]


@pytest.mark.parametrize(
    ("case", "format"), [*product(PLAYED, [1, 2]), *product(PLAYED_SINCE_2, [2])]
)
@pytest.mark.make_test("mappo_recurrent-1", "maddpg_and_td3-1", "graph_and_messages-2")
def test_its_last_policy_gets_the_return_that_it_got_in_the_release(case, format, monkeypatch):
    if format == 1:
        start_as_the_release_did(monkeypatch)
    (folder,) = unpack(case, format)
    stored = read_json(folder / "summary.json")["teams"]["red"]["test"]
    result = run("flow=evaluate team=saved team.load=run flow.envs=2 flow.test_episodes=2")
    assert result.test()["return"] == pytest.approx(stored["return"], abs=1e-3)
