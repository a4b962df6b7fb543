"""The examples and commands in the docs do what the docs say."""

import re
import runpy
import shutil
from pathlib import Path

import pytest

import runner
from runner.cli import export
from tests.fakes.harness import BRIEF, ROOT, run, zoo

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SOURCES = [*PAGES, *sorted(ROOT.glob("docs/examples/*.py"))]
COMMANDS = sorted(
    {
        command.split(" #")[0].strip()
        for source in SOURCES
        for command in re.findall(r"^marl-run (.+)$", source.read_text().replace("\\\n", ""), re.M)
        if "external" not in command  # it would wait for simulators: see flows/test_external.py
    }
)


@pytest.fixture(autouse=True)
def examples(working_folder):
    shutil.copytree(ROOT / "docs" / "examples", working_folder, dirs_exist_ok=True)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.make_test(
    "--config-dir my_conf env=spread team=wide",
    "env=linear team=mpc team.model.reward=my_model:reward",
    "env=linear team=ilqr dynamics@team.model=known team.model.algorithm=my_model:Cart",
    "env=tag team=bc team.recording=outputs/RUN",
    "flow=evaluate team=saved team.load=outputs/RUN",
)
def test_every_command_runs(command):
    if "outputs/RUN" in command:
        game = "env=spread" if "spread" in command else "env=tag"
        run(f"{game} {BRIEF} flow.record=true hydra.run.dir=outputs/RUN")
    if "load=outputs/three" in command:
        run(f"env=skirmish env.agents=3 {BRIEF} hydra.run.dir=outputs/three")
    if "outputs/seeds/*" in command:
        run(f"-m env=spread seed=1,2 {BRIEF} hydra.sweep.dir=outputs/seeds")
    if "resume" in command:
        assert "Resuming at step 200" in run(f"{command} flow.steps=220").out
        return
    playing = any(flow in command for flow in ("evaluate", "tournament", "cross_play"))
    brief = "" if playing else "flow.envs=2 flow.steps=8 flow.test_every=0"
    if "flow.stages" in command:  # whose own budgets would not fit into a few steps
        brief = "flow.envs=2 flow.seconds=1e-9 flow.best_episodes=0"
    if "psro" in command or "self_play" in command:
        brief += " flow.match_episodes=1"
    result = run(f"{command} {brief} flow.test_episodes=1")
    assert result.folders or "--" in command


def test_the_python_page_runs():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.S)
    names = {"__name__": "__main__"}
    exec("".join(blocks), names)
    assert names["result"].summary["steps"] >= 2000


@pytest.mark.more
def test_the_deploying_page_runs():
    page, names = (ROOT / "docs" / "deploying.md").read_text(), {}
    run(f"env=tag team=mappo {BRIEF} hydra.run.dir=outputs/RUN")
    assert export.main(re.search(r"^marl-export (.+)$", page, re.M)[1].split()) == 0
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.S)), names)
    assert sorted(names["actions"]) == ["adversary_0", "adversary_1", "adversary_2"]
    assert names["action"][1] == names["actions"]["adversary_2"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text()):
        target = Path(page.parent, link) if link else page
        assert target.exists(), link
        headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M) if anchor else [""]
        assert anchor in [
            re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings
        ], link


def test_the_index_and_the_readme_list_every_page():
    pages = {page.name for page in ROOT.glob("docs/*.md")} - {"index.md"}
    index = (ROOT / "docs" / "index.md").read_text()
    assert set(re.findall(r"^\| \[.+?\]\((\w+\.md)\)", index, re.M)) == pages
    assert pages - set(re.findall(r"docs/(\w+\.md)", (ROOT / "README.md").read_text())) == set()


def test_the_api_reference_is_up_to_date():
    script = runpy.run_path(str(ROOT / "docs" / "write_api.py"))
    for name in script["PAGES"]:
        is_current = (ROOT / "docs" / name).read_text() == script["page"](name)
        assert is_current, "Run python docs/write_api.py"


def test_the_api_reference_has_every_public_name():
    text = "".join(page.read_text() for page in ROOT.glob("docs/api*.md"))
    entries = dict(re.findall(r"^### ([^\n]+)\n(.*?)(?=^##|^---)", text, re.M | re.S))

    def declares(title, member):
        """In a signature, a table or a list of shared members, or else in the entry of a base."""
        entry = entries[title]
        bases = re.findall(r"\[(.+?)\]", "".join(re.findall(r"^Subclass of .*", entry, re.M)))
        code = "".join(re.findall(r"```python.*?```", entry, re.S))
        lists = "".join(re.findall(r"^\| `\w+`|^It shares .*", entry, re.M))
        if f"`{member}`" in lists or re.search(rf"\b{member}[(:]", code):
            return True
        return any(declares(base, member) for base in bases)

    names = re.findall(r"^runner\.([^:\n]+)$", (ROOT / "tests/surface.txt").read_text(), re.M)
    assert names
    for name in names:
        short = re.sub(r"^(algorithms|learn|nets)\.", "", name)
        short = short.replace("load_policy()", "The loaded policy")
        title, _, member = short.rpartition(".")
        assert short in entries or declares(title, member), name


def test_the_scripted_prey_escapes_more_often_than_a_random_one():
    line = "env=tag team=random flow=evaluate flow.envs=200 flow.test_episodes=200"
    coward = run(f"{line} team@blue=custom blue.algorithm=my_bots:Coward +blue.distance=0.5")
    assert coward.test("blue")["return"] > run(line).test("blue")["return"] / 3


def test_the_learning_team_wins_at_nim_and_can_be_played_again():
    line = f"{zoo('Nim')} team=custom team.algorithm=my_learner:Tabular team@blue=random"
    trained = run(f"{line} flow.steps=6000 flow.test_every=0 flow.test_episodes=100")
    assert trained.test()["win_rate"] == 1
    assert run(f"flow=evaluate team=saved team.load={trained.folder}").test()["win_rate"] == 1


def test_the_torch_learner_learns():
    line = f"{zoo('Mortals', lives=[2, 4])} team=custom team.algorithm=my_torch_learner:ActorCritic"
    result = run(f"{line} +team.gamma=0.5 flow.steps=3000 flow.test_every=0")
    assert (result.test()["return_sum"], result.err) == (12, "")


@pytest.mark.more
def test_the_guide_and_the_walker_reach_the_goal_of_the_maze():
    line = "--config-dir my_conf env=maze team=ippo +guide.gamma=0.9 +walker.gamma=0.5"
    result = run(f"{line} flow.test_every=10000 flow.test_episodes=1 flow.target=1")
    assert result.test("guide")["info/arrived_last"] == 1


def test_the_compiled_game_on_the_games_page_is_sound():
    page = (ROOT / "docs" / "custom_games.md").read_text()
    Path("race.py").write_text(re.findall(r"```python\n(.*?)```", page, re.S)[0])
    runner.check_game("race.py:Race")


@pytest.mark.more
def test_the_orchard_is_a_sound_game_in_which_pickers_learn_to_find_apples():
    runner.check_game("my_orchard.py:Orchard", size=5, pickers=3)
    line = "env=custom env.game=my_orchard.py:Orchard flow.envs=32 flow.test_episodes=32"
    chance = run(f"{line} team=random flow=evaluate").test()
    learned = run(f"{line} team=ippo team.rollout=16 team.lr=3e-3 flow.steps=20000").test()
    assert learned["info/apples_sum"] == learned["return"] > 1.5 * chance["return"]
