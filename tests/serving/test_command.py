"""marl-serve, on the loopback address."""

import re
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import pytest

import runner
from runner.cli import serve
from runner.client import Client, RefusedError
from runner.serving.settings import Settings, listen
from tests.fakes.harness import BRIEF, ROOT, eager, run
from tests.fakes.simulators import COUNTER, UNTESTED, block, forever, with_simulators


@contextmanager
def serving(*arguments):
    settings = Settings(port=0)
    server = serve.build_server(serve.parser().parse_args(arguments), settings, listen(settings))
    with closing(server):
        server.serve_in_thread()
        yield server


def test_each_episode_gets_the_actions_of_the_policy_with_its_own_memory():
    line = f"env=tag env.continuous=true {eager('ippo')} team.recurrent=true {BRIEF} flow.steps=40"
    folder = run(line).folder

    def play(seed):
        rng = np.random.default_rng(seed)
        with Client(server.url) as client:
            spec, episode = client.spec(), client.begin()
            steps = []
            for _ in range(5):
                spaces = spec["observation_spaces"].items()
                seen = {agent: rng.random(space["shape"], np.float32) for agent, space in spaces}
                with pytest.raises(RefusedError, match=r"observations\.agent_0 is no agent"):
                    episode.act(seen | {"agent_0": [0]})
                steps.append((seen, episode.act(seen, state=[1])))
            episode.end()
        return steps

    with serving(str(folder), "--team=red") as server, ThreadPoolExecutor(4) as pool:
        episodes = list(pool.map(play, range(4)))
    assert not server.episodes.player._episodes
    policy = runner.load_policy(folder, "red")
    for steps in episodes:
        policy.reset()
        for seen, actions in steps:
            for agent, action in policy.act(seen).items():
                assert actions[agent] == pytest.approx(action, abs=1e-6)


def test_masks_are_obeyed_and_reported_actions_are_repeated():
    folder = run(f"env=tictactoe team=random {BRIEF} flow.steps=4").folder
    with serving(str(folder), "--team=red") as server, Client(server.url) as client:
        ((agent, space),) = client.spec()["observation_spaces"].items()
        seen, episode = {agent: np.zeros(space["shape"])}, client.begin()
        for square in range(9):
            infos = {agent: {"action_mask": np.arange(9) == square}}
            assert episode.act(seen, infos=infos) == {agent: square}
            assert episode.act(seen, actions={agent: square}) == {agent: square}
        assert episode.act(seen, terminated={agent: True}) == {}
        with pytest.raises(RefusedError, match="413"):
            episode.act({agent: "x" * 5_000_000})
        episode.end()


def test_bad_arguments_are_one_error_each(capsys, monkeypatch):
    def error(*arguments):
        assert serve.main(arguments) == 2
        (line,) = capsys.readouterr().err.splitlines()
        return line

    monkeypatch.delenv("MARL_TOKEN", raising=False)
    assert "--team" in error(str(ROOT / "tests" / "format_1"), "--port=0")
    blue = ROOT / "tests" / "format_1" / "policies" / "blue" / "last"
    assert "only the team blue" in error(str(blue), "--team=red", "--port=0")
    assert "RUN=nowhere" in error("nowhere", "--port=0")
    assert "from 0 to 65535" in error("run", "--port=65536")
    assert "finite" in error("run", "--idle-timeout=nan")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use" in error("run", f"--port={taken.getsockname()[1]}")
    monkeypatch.delitem(sys.modules, "runner.serving.server")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert 'pip install ".[serve]"' in error("run", "--port=0")
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It has listened."))
    for host in ("0.0.0.0", "::", "", "trainer.example"):
        assert "needs a token" in error("run", f"--host={host}")


@pytest.mark.more
def test_the_command_serves_the_docs_examples_a_policy_that_simulators_have_trained():
    def walk(client):
        episode, position = client.begin(), 0
        for _ in range(10):
            position += 2 * episode.act({"agent": [position]}, {"agent": -1})["agent"] - 1
            if position == 3:
                break
        episode.end({"agent": [position]}, {"agent": -1}, truncated=position < 3)

    line = f"{COUNTER} {UNTESTED} team=ippo team.rollout=50 team.lr=0.01 flow.envs=2"
    with_simulators(f"{line} flow.steps=1000", forever(walk))
    shutil.copy(ROOT / "runner" / "client.py", "copied_client.py")
    command = [sys.executable, "-m", "runner.cli.serve", "run", "--port=0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            url = re.search(r"http://[\d.:]+", server.stdout.readline())[0]
            script = f"export URL={url} no_proxy=127.0.0.1\n{block('serving.md', 'bash')}"
            said = subprocess.check_output(["bash", "-c", script], text=True)
            script = block("serving.md", "python").replace("runner.client", "copied_client")
            script = script.replace("http://127.0.0.1:8000", url)
            subprocess.run([sys.executable, "-E", "-S", "-c", script], check=True)  # no packages
        finally:
            server.send_signal(signal.SIGINT)
        assert (server.wait(20), server.stderr.read()) == (130, "")
    assert said == "Position 3 after 3 steps\n"
