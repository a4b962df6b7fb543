"""Measures marl-serve: its speed with 32 clients, and its memory over many episodes.

python benchmarks/serving.py [--seconds 15] [--episodes 100000]

It serves a recurrent CartPole policy, so that each episode has a memory. Each client has its own
connection, and sends its next request when it has the last answer. All run in this one process.
"""

import argparse
import asyncio
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import numpy as np
import psutil
from command import marl_run

TRAINING = "env=cartpole team=ippo team.recurrent=true flow.steps=4096 flow.test_episodes=0"
CLIENTS = 32
EPISODE_STEPS = 100
ABANDONED_EVERY = 2  # of the episodes that measure memory
IDLE_SECONDS = 2
CHECKS = 10


class Connection:
    """The least that speaks HTTP, so that the cores are left to the server."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer
        self.latencies: list[float] = []

    async def send(self, path: str, fields: dict | None) -> dict:
        body = b"" if fields is None else json.dumps(fields).encode()
        head = (
            f"{'GET' if fields is None else 'POST'} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        start = time.perf_counter()
        self.writer.write(head.encode() + body)
        header = await self.reader.readuntil(b"\r\n\r\n")
        answer = await self.reader.readexactly(int(re.search(rb"length: (\d+)", header)[1]))
        self.latencies.append(time.perf_counter() - start)
        if not header.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(answer.decode())
        return json.loads(answer)

    async def play(self, agent: str, steps: int, ends: bool = True) -> None:
        path = f"/episodes/{(await self.send('/episodes', {}))['id']}"
        for step in range(steps + ends):
            observation = [random.uniform(-0.2, 0.2) for _ in range(4)]
            fields = {"observations": {agent: observation}, "rewards": {agent: 1.0}, "step": step}
            await self.send(f"{path}/{'act' if step < steps else 'end'}", fields)


async def with_clients(port: int, play: Callable[[Connection, str], Awaitable]) -> list[float]:
    """Have all clients `play`, and return the seconds that each request took."""
    clients = [
        Connection(*await asyncio.open_connection("127.0.0.1", port)) for _ in range(CLIENTS)
    ]
    (agent,) = (await clients[0].send("/spec", None))["agents"]
    await asyncio.gather(*(play(client, agent) for client in clients))
    for client in clients:
        client.writer.close()
    return [latency for client in clients for latency in client.latencies]


def measure_speed(port: int, server: psutil.Process, seconds: float) -> None:
    async def play(client: Connection, agent: str) -> None:
        while time.perf_counter() - start < seconds:
            await client.play(agent, EPISODE_STEPS)

    asyncio.run(with_clients(port, lambda client, agent: client.play(agent, 10)))  # a warm-up
    start, cpu_before = time.perf_counter(), sum(server.cpu_times()[:2])
    latencies = asyncio.run(with_clients(port, play))
    rate = len(latencies) / (time.perf_counter() - start)
    cpu = (sum(server.cpu_times()[:2]) - cpu_before) / len(latencies)
    median, high = 1000 * np.percentile(latencies, [50, 99])
    print(
        f"{CLIENTS} clients: {rate:,.0f} requests a second, median {median:.1f} ms, 99th "
        f"percentile {high:.1f} ms, {cpu * 1e6:.0f} microseconds of the server's CPU a request",
        flush=True,
    )


def measure_memory(port: int, server: psutil.Process, episodes: int) -> None:
    async def play(client: Connection, agent: str) -> None:
        for number in numbers:
            await client.play(agent, 1, ends=number % ABANDONED_EVERY > 0)

    print(f"Episodes of one step, of which 1 in {ABANDONED_EVERY} is abandoned:")
    for check in range(1, CHECKS + 1):
        numbers = iter(range(episodes // CHECKS))
        asyncio.run(with_clients(port, play))
        megabytes = server.memory_info().rss / 2**20
        print(f"{check * (episodes // CHECKS):>9,} episodes: {megabytes:.1f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15, help="of measuring the speed")
    parser.add_argument("--episodes", type=int, default=100_000, help="for the memory; 0: none")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        marl_run(TRAINING, Path(folder, "run"))
        command = [sys.executable, "-m", "runner.cli.serve", Path(folder, "run"), "--port=0"]
        command.append(f"--idle-timeout={IDLE_SECONDS}")
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                port = int(re.search(r":(\d+)", process.stdout.readline())[1])
                server = psutil.Process(process.pid)
                measure_speed(port, server, arguments.seconds)
                if arguments.episodes:
                    measure_memory(port, server, arguments.episodes)
            finally:
                process.terminate()


if __name__ == "__main__":
    main()
