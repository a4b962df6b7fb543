"""Config as people save and type it gives the clean result, or a message that names the cause."""

import re
from pathlib import Path

import pytest
from gymnasium import spaces

import runner
from tests.fakes.harness import BRIEF, attempt, compose, refusal, resume, run, train

STUDY = "# @package _global_\nseed: 7\nflow:\n  steps: 1_000_000\n  envs: 1e1\n  video: no\n"
LAUGHS = "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))
TOWER = "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(40))


def save(name, content):
    path = Path("my cönf", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return "--config-dir 'my cönf'"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("mine.yaml", STUDY),
        ("mine.yaml", STUDY.encode("utf-8-sig")),
        ("mine.yaml", STUDY.replace("\n", "\r\n")),
        ("mine.yml", STUDY),
        ("mine.YAML", STUDY),
    ],
)
def test_a_file_means_the_same_however_it_was_saved(name, content):
    config = compose(f"{save(f'experiment/{name}', content)} +experiment=mine")
    flow = config["flow"]
    assert (config["seed"], flow["steps"], flow["envs"], flow["video"]) == (7, 10**6, 10, False)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (STUDY.replace("  ", "\t"), "line 4: YAML takes no tabs"),
        (STUDY.encode("utf-16"), "not UTF-8"),
        ("# café\n".encode("cp1252"), "not UTF-8"),
        ("seed: 1\nseed: 2\n", "line 2: found duplicate key seed"),
        ("seed: [1\n", "line 2"),
        (STUDY.replace("seed: ", "seed:\xa0"), "line 2: it has a no-break space"),
        (f"```yaml\n{STUDY}```", "line 1: ``` is Markdown"),
        (LAUGHS, "100,000 values"),
        (LAUGHS.partition("a14:")[0], "aliases may stand for 10,000"),
        (TOWER, "nested 32 deep"),
        ("a: " + "[" * 5000, "nested 32 deep"),
        ("a: &a [*a]", "inside itself"),
        ("#" * (2 << 20), "1 MB"),
    ],
    ids=lambda value: value if len(value) < 35 else "",
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(content, words):
    error = refusal(f"{save('team/mine.yaml', content)} team=mine")
    assert ("my cönf/team/mine.yaml" in error, words in error) == (True, True)


def test_one_option_in_two_files_is_refused():
    save("team/mine.yml", "")
    assert "name the same option" in refusal(f"{save('team/mine.yaml', '')} team=mine")


@pytest.mark.more
def test_integers_and_booleans_can_be_typed_in_any_usual_way():
    line = "env=matrix team=dqn team.replay=1e3 team.warmup=1_000 team.double=No team.duelling=True"
    params = train(f"{line} team.recurrent=yes {BRIEF}")["red"].params
    values = params.replay, params.warmup, params.double, params.duelling, params.recurrent
    assert values == (1000, 1000, False, True, True)
    assert compose("env=cartpole +env.args.sutton_barto_reward=no")["env"]["args"] == {
        "sutton_barto_reward": False
    }


@pytest.mark.parametrize(
    ("line", "fix"), [("team=MAPPO", "mappo"), ("env=Tag", "tag"), ("team.LR=1", "team.lr")]
)
def test_another_letter_case_is_answered_with_the_right_one(line, fix):
    assert f"Did you mean {fix}?" in refusal(line)


@pytest.mark.parametrize(
    "folder",
    [
        pytest.param("~/mes essais/été 1", id="tilde"),
        pytest.param("../out/a b", id="dots"),
        pytest.param("ünï/x", id="accents"),
    ],
)
@pytest.mark.more
def test_a_path_may_have_spaces_accents_a_tilde_or_dots(folder, monkeypatch, working_folder):
    monkeypatch.setenv("HOME", str(working_folder / "home"))
    Path("here").mkdir()
    monkeypatch.chdir("here")
    run(f"env=matrix {BRIEF} 'hydra.run.dir={folder}'")
    assert Path(folder, "summary.json").expanduser().exists()
    assert "Resuming at step 200" in resume(f"'{folder}'", "flow.steps=208").out
    assert run(f"flow=evaluate team=saved 'team.load={folder}'").test()["episodes"] == 100


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("flow.envs=1e9", "100000"),
        ("env=spread env.agents=1e6", "1000"),
        ("env=spread env.agents=100 flow.envs=100000 team=random", "GB"),
        ("team.hidden=[1e9]", "16384"),
        ("flow.test_episodes=1e12", "100000000"),
        ("flow.workers=1e6", "1000"),
        ("flow=self_play flow.snapshot_every=1", "over 10,000 members"),
        ("flow=psro flow.rounds=1e6", "10000"),
        (f"team.hidden={'[' * 2000}{']' * 2000}", "nested over 32 deep"),
    ],
    ids=lambda value: value[:25],
)
def test_a_size_far_beyond_real_use_is_refused(line, words):
    assert words in refusal(line)


def nested(depth, width):
    space = spaces.Discrete(2)
    for _ in range(depth):
        space = spaces.Tuple([space] * width)
    return space


@pytest.mark.parametrize(
    "make", [lambda: nested(33, 1), lambda: nested(30, 2), lambda: spaces.Discrete(10**12)]
)
def test_a_space_far_beyond_real_use_is_refused(make):
    with pytest.raises(runner.InputError, match="too large"):
        runner.Spec({"a": make()}, {"a": spaces.Discrete(2)})


@pytest.mark.parametrize(
    "header",
    [
        "---\n# @package _global_\n",
        "# My study.\n\n# @package _global_\n",
        f"{'# A long licence.' * 100}\n# @package _global_\n---\n",
        "%YAML 1.1\n--- # @package _global_\n",
        "# @author A. N. Other\n#@package\t_global_  # for all keys\n",
    ],
    ids=["dashes", "comment", "licence", "directive", "tags"],
)
def test_the_header_counts_anywhere_above_the_first_key(header):
    options = save("experiment/mine.yaml", f"{header}seed: 7\n")
    assert compose(f"{options} +experiment=mine")["seed"] == 7


@pytest.mark.parametrize("content", ["seed: 7", "defaults: [{override /env: spread}]"])
def test_an_experiment_without_the_header_is_told_so(content):
    options = save("experiment/mine.yaml", content)
    assert "# @package _global_" in refusal(f"{options} +experiment=mine")


def test_an_empty_file_is_named():
    assert "mine.yaml: it is empty" in attempt(f"{save('team/mine.yaml', '')} team=mine").err


def test_a_header_below_a_key_is_named():
    options = save("experiment/mine.yaml", "seed: 7\n# @package _global_\n")
    error = run(f"{options} +experiment=mine --cfg job").err
    assert error.count("mine.yaml: its header # @package is ignored") == 1


@pytest.mark.parametrize(
    ("defaults", "loop"),
    [
        pytest.param({"a": "a"}, "team/a -> team/a", id="direct"),
        pytest.param({"a": "b", "b": "c", "c": "b"}, "team/b -> team/c -> team/b", id="others"),
        pytest.param(
            {"a": "dyna, {override /team@learner: a}"}, "team/a -> team/dyna -> team/a", id="part"
        ),
    ],
)
def test_defaults_that_lead_back_to_their_file_are_refused_with_the_loop(defaults, loop):
    for name, entries in defaults.items():
        options = save(f"team/{name}.yaml", f"defaults: [_self_, {entries}]\n")
    assert f": {loop}." in refusal(f"{options} team=a")


def repeating(first, template, levels=12):
    """The values of a0, a1 and so on, in which `template` has `@` for the one before."""
    values = [first, *(template.replace("@", f"a{level}") for level in range(levels))]
    return {f"a{level}": value for level, value in enumerate(values)}


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(repeating("x" * 20_000, "${@}" * 9), id="long"),
        pytest.param(repeating("''", "${@}" * 9), id="empty"),
        pytest.param(repeating("[1]", "[" + ",".join(["'${@}'"] * 9) + "]"), id="lists"),
        pytest.param(repeating("x", "${oc.select:@,x}" * 9), id="resolver"),
    ],
)
@pytest.mark.make_test("long")
def test_interpolations_that_repeat_each_other_are_refused(values):
    lines = [f"{key}: {value}" for key, value in values.items()]
    options = save("experiment/mine.yaml", "\n".join(["# @package _global_", *lines]))
    assert "expands too far" in refusal(f"{options} +experiment=mine --cfg job --resolve")
    typed = " ".join(f'"+{key}={value}"' for key, value in values.items())
    assert re.search(r"\$\{a\d+\} expands too far", refusal(typed))


def test_lists_that_hold_each_other_are_refused():
    assert "leads back to itself" in refusal("'+a=[${b}]' '+b=[${a}]'")


def test_aliases_of_a_long_text_count_by_its_length():
    content = f"a: &a {'x' * 100_000}\nb: [{'*a,' * 200}]"
    assert "100,000 values" in refusal(f"{save('team/mine.yaml', content)} team=mine")
