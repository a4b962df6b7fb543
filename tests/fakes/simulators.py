"""Runs `env=external` in this process, with simulators in threads, all on the loopback address."""

import json
import math
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest import mock

from runner.cli import job, resume
from runner.client import Client, RefusedError, TrainingOverError
from runner.serving import server
from tests.fakes.harness import ROOT, attempt

EXTERNAL = "env=external env.port=0 threads=1"
COUNTER = f"{EXTERNAL} env.observation_space={{type:Box,shape:[1]}}"
COUNTER += " env.action_space={type:Discrete,n:2}"
UNTESTED = "flow.test_episodes=0 flow.checkpoint_every=0"


def with_simulators(line, *simulators, folder="run", status=0):
    """Each simulator is called with a `Client`. That and the result also have the run's `flow`."""
    summary = Path(folder, "summary.json")
    line += "" if "resume=" in line else f" hydra.run.dir={folder}"
    flows = []
    is_over = False

    def url():
        while not is_over:
            if flows and flows[0].server.started:
                assert json.loads(summary.read_text())["url"] == flows[0].server.url
                return flows[0].server.url
            time.sleep(0.005)
        return None

    def play(simulator):
        try:
            if address := url():
                with Client(address, patience=0, timeout=60) as client, suppress(TrainingOverError):
                    client.flow = flows[0]
                    simulator(client)
        except BaseException:
            if not is_over and flows[0].server.episodes.closing is None:
                interrupt()  # or the run would wait for ever
            raise

    def noting_flow(original):
        def carrying_out(experiment, run_folder):
            flows.append(experiment.flow)
            return original(experiment, run_folder)

        return carrying_out

    with (
        mock.patch.object(job, "carrying_out", noting_flow(job.carrying_out)),
        mock.patch.object(resume, "carrying_out", noting_flow(resume.carrying_out)),
        mock.patch.object(server, "QUIET_SECONDS", 0.05),
        ThreadPoolExecutor(len(simulators) or 1) as pool,
    ):
        playing = [pool.submit(play, simulator) for simulator in simulators]
        try:
            result = attempt(line)
        finally:
            is_over = True
    assert result.status in (status, 130), result.err
    for simulator in playing:
        simulator.result()
    assert result.status == status, result.err
    result = replace(result, folders=[Path(folder)])
    result.flow = flows[0]
    return result


def interrupt():
    """Ctrl-C, for the run in this process."""
    os.kill(os.getpid(), signal.SIGINT)


def abandon(client, episode):
    """Let the idle time of the longest silent episode run out, and wait until it is dropped."""
    episodes = client.flow.server.episodes.open
    episodes[episode.id].heard_at = -math.inf
    while episode.id in episodes:
        time.sleep(0.01)


def forever(play):
    """A simulator that plays one episode after another."""

    def simulator(client):
        with suppress(ConnectionError):  # on a busy machine, it may miss the last words
            while True:
                play(client)

    return simulator


def count_up(client, start=0, steps=3, truncated=False, actions=None):
    """An episode that observes start, start + 1, ..., and is paid each number that it reaches."""
    episode = client.begin()
    for at in range(start, start + steps):
        episode.act({"agent": [at]}, {"agent": at}, actions=actions)
    episode.end({"agent": [start + steps]}, {"agent": start + steps}, truncated)


def counting(client):
    """A simulator that counts up until the run ends, or is interrupted."""
    with suppress(RefusedError):
        forever(count_up)(client)


def block(page, language):
    """The first block of code in that language on a page of the docs."""
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]
