"""Loggers such as users write. Their processes import this, so it imports little."""

import json
import os
import random
import signal
import time
from pathlib import Path

import runner


class Diary(runner.Logger):
    """Writes each call to a line of a file. From step `at` on, it has a `fault`."""

    def __init__(self, file="diary.jsonl", fault=None, at=100):
        self.file, self.fault, self.at = file, fault, at

    def start(self, run):
        self.id = run.id
        self.write("start", run.group, run.name, run.config)
        return "The diary is [open]."

    def log(self, steps, metrics):
        if steps >= self.at and not Path("mended").exists():
            self.misbehave()
        self.write("log", steps, metrics)

    def video(self, steps, path):
        self.write("video", steps, path.read_bytes()[:3].decode())

    def finish(self, summary):
        self.write("finish", summary)

    def write(self, *call):
        with Path(self.file).open("a") as file:
            print(json.dumps([self.id, *call]), file=file)

    def misbehave(self):
        if self.fault == "raises":
            raise ConnectionError("No route.")
        if self.fault == "prompts":
            input("Your key: ")
        elif self.fault == "dies":
            os.kill(os.getpid(), signal.SIGKILL)
        elif self.fault == "hangs":
            time.sleep(1000)
        elif self.fault == "lags":
            time.sleep(1.5)
        elif self.fault == "meddles":
            print("Noise")
            random.seed(1)
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            signal.raise_signal(signal.SIGTERM)


class OpensTooEarly(runner.Logger):
    def __init__(self):
        self.lines = (line for line in ())


def calls(method, file="diary.jsonl"):
    """The run's id and the arguments of each call of that method that a diary has had."""
    Path(file).touch()
    lines = map(json.loads, Path(file).read_text().splitlines())
    return [(run, *arguments) for run, name, *arguments in lines if name == method]
