import builtins
import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

import runner
from runner.cli.export import main
from runner.core.spaces import Layout
from runner.exporting import codecs
from runner.parallel import torch_setup
from tests.fakes.harness import BRIEF, ROOT, eager, run
from tests.fakes.policies import alike, random_policy
from tests.fakes.stored import constant, mixture_file
from tests.fixtures.opening import unpack

VECTOR, CHOICE = spaces.Box(-1, 3, (6,)), spaces.Discrete(4, start=-1)
PARTS = spaces.Dict(
    cell=spaces.Discrete(3, start=2),
    pair=spaces.Tuple([spaces.MultiDiscrete([2, 3], start=[-1, 1]), spaces.MultiBinary(2)]),
    place=spaces.Box(-np.inf, np.inf, (2, 2), np.float64),
    stock=spaces.Box(0, 900, (), np.uint16),
)
MOVES = spaces.Dict(
    dials=spaces.MultiDiscrete([3, 4], start=[1, 1]),
    push=spaces.Box(np.float32([2, -100, 0]), np.float32([10, 100, np.inf])),
    steps=spaces.Box(-2, 3, (), np.int32),
)
FORCE = spaces.Box(-2, 5, (2,))
THINGS = runner.PaddedSequence(spaces.Dict(at=spaces.Box(0, 1, (2,)), kind=spaces.Discrete(2)), 5)
ROADS = runner.PaddedGraph(spaces.Discrete(3), spaces.Box(0, 9, (1,)), 4, 6)
LINKS = runner.PaddedGraph(spaces.Discrete(3), None, 4, 6)
PICTURE = spaces.Box(0, 255, (41, 35, 3), np.uint8)
PAIRS = {"others": runner.Entities(start=2, count=2, size=2, numbered=True)}
RESIDUAL = f"{ROOT}/docs/examples/my_network.py:Residual"


class Counting(torch.nn.Linear):
    def __init__(self, inputs):
        super().__init__(inputs, 8)

    def forward(self, x):
        return super().forward(x).view(len(x), 2, 4).softmax(2).view(len(x), 8)


class Asserting(Counting):
    def forward(self, x):
        assert x.max() < 11
        return super().forward(x)


class Branching(Counting):
    def forward(self, x):
        return torch.stack([super(Branching, self).forward(row[None])[0] for row in x.unbind()])


def exported(arguments):
    assert main(arguments.split()) == 0
    return onnxruntime.InferenceSession("policy.onnx")


def refused(arguments, capsys):
    capsys.readouterr()
    assert main(arguments.split()) == 2
    assert not list(Path().glob("*.onnx*"))
    return capsys.readouterr().err


def names(ports):
    return " ".join(port.name for port in ports)


def case(name, option, observations, actions, inputs, entities=None, **keys):
    return pytest.param(option, alike(observations, actions, 3, entities), inputs, keys, id=name)


@pytest.mark.make_test("nested", "image", "graph", "mat")
@pytest.mark.parametrize(
    ("option", "spec", "inputs", "keys"),
    [
        case(
            "nested",
            "ippo",
            PARTS,
            MOVES,
            "obs.cell obs.pair.0 obs.pair.1 obs.place obs.stock agent legal memory",
            recurrent=True,
            share="none",
            bins=3,
        ),
        case("image", "dqn", PICTURE, CHOICE, "obs legal", image_side=20, agent_id=False),
        case("images_apart", "sac", PICTURE, MOVES, "obs agent legal", share="none"),
        case("dropped_pixels", "pqn", PICTURE, CHOICE, "", read_as="by_shape", image_side=20),
        case("beta", "ippo", VECTOR, FORCE, "obs agent", distribution="beta", activation="elu"),
        case("noise", "ddpg", VECTOR, FORCE, "obs agent", exploration="ou", normalize="bounds"),
        case("noise_and_gru", "td3", VECTOR, MOVES, "", exploration="ou", recurrent=True),
        case("average", "nfsp", VECTOR, CHOICE, "obs agent legal memory", recurrent=True),
        case("signal", "sims", VECTOR, spaces.MultiBinary(2), "", recurrent=True),
        case(
            "sequence",
            "ippo",
            THINGS,
            CHOICE,
            "obs.items.at obs.items.kind obs.present agent legal",
        ),
        case("graph", "ippo", spaces.Dict(map=ROADS), CHOICE, ""),
        case("bare_edges", "pqn", spaces.Dict(map=LINKS), CHOICE, ""),
        case("best_of_set", "ippo", THINGS, FORCE, "", encoder="concentration", share="none"),
        case("pairs", "dqn", VECTOR, CHOICE, "", PAIRS, encoder="gnn"),
        case("deep_sets", "dqn", VECTOR, CHOICE, "", PAIRS, encoder="deep_sets", bins=2),
        case("users", "ippo", VECTOR, CHOICE, "", network=RESIDUAL, share="none"),
        case("users_len", "ippo", VECTOR, CHOICE, "", network=f"{__name__}:Counting"),
        case("commnet", "qmix", VECTOR, CHOICE, "obs acts legal", communication="mean"),
        case(
            "tarmac",
            "ippo",
            PARTS,
            MOVES,
            "",
            communication="attention",
            recurrent=True,
            share="none",
        ),
        case("mat", "mat", VECTOR, MOVES, "obs acts legal memory", width=8, recurrent=True),
        case("mat_continuous", "mat", VECTOR, FORCE, "obs acts", width=8),
    ],
)
def test_the_model_plays_episodes_as_the_loaded_policy_does(option, spec, inputs, keys, capsys):
    path = random_policy(option, spec, **keys)
    session, policy = exported(path), runner.load_policy(path)
    assert not capsys.readouterr().err
    assert not inputs or names(session.get_inputs()) == inputs
    ports = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
    is_joint = any(port["name"] == "acts" for port in ports)
    (group,), rng = spec.groups, np.random.default_rng(0)
    group.observation_space.seed(0)

    def sample():
        obs = group.observation_space.sample()
        if "map" in getattr(group.observation_space, "spaces", ()):
            obs["map"]["node_present"][:] = True  # so that its edges join real nodes
        return obs

    memory = np.zeros((3, 8))
    for _ in range(6):
        observations = {agent: sample() for agent in spec.agents}
        legal = rng.random((3, group.actions.width)) < 0.6
        infos = {
            agent: {"action_mask": mask} for agent, mask in zip(spec.agents, legal, strict=True)
        }
        leaves = zip(
            *map(Layout(group.observation_space).flatten, observations.values(), [0] * 3),
            strict=True,
        )
        given = dict(zip([port["name"] for port in ports], leaves, strict=False))
        given |= {"agent": range(3), "acts": [True] * 3, "legal": legal, "memory": memory}
        feed = {
            port["name"]: np.array(given[port["name"]], port["dtype"]).reshape(
                -1, *port["shape"][1:]
            )
            for port in ports
        }
        results = [array[0] if is_joint else array for array in session.run(None, feed)]
        memory = results[-1]
        for number, action in enumerate(policy.act(observations, infos).values()):
            for expected, result in zip(
                group.actions.flatten(action, False), results, strict=False
            ):
                assert result.dtype == np.asarray(expected).dtype
                np.testing.assert_allclose(result[number], expected, rtol=1e-3, atol=1e-3)


def test_its_metadata_describes_its_inputs_and_outputs():
    plain_len = builtins.len
    session = exported(f"{random_policy('ippo', alike(VECTOR, MOVES), recurrent=True)} --no-legal")
    assert (builtins.len, torch_setup.settings.kernels) == (plain_len, True)
    metadata = session.get_modelmeta().custom_metadata_map
    metadata = {key: json.loads(text) for key, text in metadata.items()}
    assert names(session.get_inputs()) == "obs agent memory"
    outputs = "action.dials action.push action.steps probabilities next_memory"
    assert names(session.get_outputs()) == outputs
    for key, ports in ("inputs", session.get_inputs()), ("outputs", session.get_outputs()):
        described = [(port["name"], port["shape"]) for port in metadata[key]]
        assert described == [(port.name, port.shape) for port in ports]
    assert metadata["agents"] == ["bot_0", "bot_1", "bot_2"]
    second_dial = {"output": "action.dials", "element": 1, "column": 3, "count": 4, "start": 1}
    assert metadata["choices"][1] == second_dial


def test_legal_and_probabilities_are_in_the_order_of_the_games_keys():
    moves = spaces.Dict(walk=spaces.Discrete(3), aim=spaces.Discrete(2))
    session = exported(random_policy("ippo", alike(VECTOR, moves, agents=1)))
    legal = np.array([[0, 0, 1, 1, 0]], bool)
    feed = {"obs": np.zeros((1, 6), np.float32), "legal": legal}
    walk, aim, probabilities = session.run(["action.walk", "action.aim", "probabilities"], feed)
    assert (walk.item(), aim.item()) == (2, 0)
    assert probabilities.tolist() == legal.tolist()
    choices = json.loads(session.get_modelmeta().custom_metadata_map["choices"])
    columns = [(choice["output"], choice["column"]) for choice in choices]
    assert columns == [("action.walk", 0), ("action.aim", 3)]


@pytest.mark.make_test("pixels")
@pytest.mark.parametrize("fault", ["pixels", "units", "choices"])
def test_a_model_that_differs_is_refused_and_the_earlier_file_stays(fault, monkeypatch, capsys):
    path = random_policy("ippo", alike(spaces.Box(0, 255, (8, 8, 1), np.uint8), MOVES))
    pixels, decode = codecs._pixels, codecs.GameActions.forward
    if fault == "pixels":
        monkeypatch.setattr(codecs, "_pixels", lambda *args: pixels(*args).flip(2))
    else:
        scale, shift = (1.01, 0) if fault == "units" else (1, 1)
        wrong = lambda self, d, c: decode(self, (d - shift).abs(), scale * c)  # noqa: E731
        monkeypatch.setattr(codecs.GameActions, "forward", wrong)
    Path("policy.onnx").write_text("good")
    assert main([path]) == 2
    assert "does not play as it does" in capsys.readouterr().err
    assert sorted(file.name for file in Path().iterdir()) == ["policy", "policy.onnx"]
    assert Path("policy.onnx").read_text() == "good"


@pytest.mark.more
def test_a_users_network_that_a_trace_cannot_follow_is_refused_or_warned_of(capsys):
    spec = alike(VECTOR, CHOICE)
    branching = random_policy("ippo", spec, network=f"{__name__}:Branching")
    assert "cannot be exported" in refused(branching, capsys)
    exported(random_policy("ippo", spec, network=f"{__name__}:Asserting"))
    assert f"becomes a Python value in {__file__}, line" in capsys.readouterr().err


def test_each_group_of_a_team_has_a_model_of_its_own(capsys):
    spec = runner.Spec(
        {"a": VECTOR, "b": CHOICE, "c": VECTOR}, {"a": CHOICE, "b": FORCE, "c": CHOICE}
    )
    talking = random_policy("ippo", spec, communication="mean")
    assert "decide together, but differ in their spaces" in refused(talking, capsys)
    path = random_policy("ippo", spec, masked=False)
    assert "--agent a, then --agent b" in refused(path, capsys)
    assert "--agent d is no agent" in refused(f"{path} --agent d", capsys)
    session = exported(f"{path} --agent b")
    assert (names(session.get_inputs()), names(session.get_outputs())) == ("obs", "action")
    (action,) = session.run(None, {"obs": np.array([2])})
    np.testing.assert_allclose(action[0], runner.load_policy(path).act({"b": 2})["b"], atol=1e-5)
    assert names(exported(f"{path} --agent c").get_inputs()) == "obs agent"


def test_wrong_arguments_and_a_missing_extra_are_refused(capsys, monkeypatch):
    path = random_policy("ippo", alike(VECTOR, CHOICE))
    assert "exists, and would be lost" in refused(f"{path} --out {path}", capsys)
    assert "is a folder" in refused(f"{path} --out .", capsys)
    assert "no such folder or file" in refused("nowhere", capsys)
    assert "holds only the team red" in refused(f"{path} --team blue", capsys)
    assert "cannot be written" in refused(f"{path} --out {path}/a.onnx", capsys)
    monkeypatch.delitem(sys.modules, "runner.exporting.onnx_policy")
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert 'pip install ".[onnx]"' in refused(path, capsys)


@pytest.mark.more
def test_a_run_gives_the_policy_that_team_and_pick_name(capsys):
    folder = run(f"env=tag {eager('ippo')} team@blue=random {BRIEF}").folder
    assert "give one as --team" in refused(f"{folder}", capsys)
    assert "Random does not act by the networks" in refused(f"{folder} --team blue", capsys)
    assert "Drop --pick" in refused(f"{folder}/policies/red/last --pick best", capsys)
    (folder / "policies/red/last").unlink()
    assert names(exported(f"{folder} --team red --pick best").get_inputs()) == "obs agent"


@pytest.mark.more
def test_mixtures_and_planners_are_refused(capsys):
    mixture = mixture_file([constant(1), constant(2)], [0.5, 0.5], "env=rock_paper_scissors")
    assert "draws one of 2 policies" in refused(mixture, capsys)
    assert "plans each action by a search" in refused(f"{unpack('mpc')[-1]} --team red", capsys)


@pytest.mark.more
@pytest.mark.parametrize(
    ("stored", "team"), [("mappo_recurrent", "red"), ("ippo_images", "red"), ("dyna", "red")]
)
def test_policies_of_format_1_are_exported(stored, team, capsys):
    session = exported(f"{unpack(stored)[-1]} --team {team}")
    takes_masks = "legal" in names(session.get_inputs())
    assert takes_masks == ("probabilities" in names(session.get_outputs()))
    assert takes_masks == ("--no-legal" in capsys.readouterr().err)
