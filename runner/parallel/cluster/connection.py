"""The connection to a cluster, or to a private Ray that lasts as long as the run."""

import logging
import os
import re
import secrets
import signal
import socket
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from runner.config.imports import import_module
from runner.config.limits import cores
from runner.core.errors import InputError
from runner.parallel.environment import environment
from runner.parallel.user_code import UserCode

REACH_SECONDS = 3.0  # for the head to accept a connection
# Each line of a job reaches the terminal, and Ray does not warn of how it hides GPUs.
QUIET = {"RAY_DEDUP_LOGS": "0", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
# Ray's switch for clusters also says whether it takes the machine's own address or loopback.
PRIVATE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
# One for all runs of this process, as Ray reads it only once.
TOKEN = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}


class Cluster:
    """A connection to Ray, and the resources that the run has reserved on it.

    `address` is `HOST:PORT` or `auto`. Without one, here or in `RAY_ADDRESS`, a private Ray is
    started on this machine.
    """

    def __init__(self, address: str | None, setting: str) -> None:
        """`setting` is the one that needs Ray, for messages."""
        self.address = address or os.environ.get("RAY_ADDRESS") or None
        self.private = self.address in (None, "local") and not _is_connected()
        self.reserved: dict[str, float] = {}
        self._stack = ExitStack()
        try:
            if not _is_connected():
                self._connect(setting)
        except BaseException:
            self.close()
            raise

    @cached_property
    def sources(self) -> UserCode:
        """The user's files. Read this only after those that the config names have been imported."""
        return UserCode.gather(local=self.private)

    def check_node(self, setting: str, **resources: float) -> None:
        """Refuse if no single node has all of these resources."""
        nodes = [node["Resources"] for node in sys.modules["ray"].nodes() if node["Alive"]]
        if not any(_has_resources(node, resources) for node in nodes):
            asked = ", ".join(f"{amount:g} {name}" for name, amount in resources.items() if amount)
            raise InputError(f"{setting} asks for {asked}, which no node has. Ask for less.")

    def reserve(self, setting: str, **resources: float) -> None:
        """Add to the run's reserved resources, and refuse if the cluster has fewer in total."""
        total = sys.modules["ray"].cluster_resources()
        for name, amount in resources.items():
            needed = self.reserved.get(name, 0) + amount
            self.reserved[name] = needed
            if needed > total.get(name, 0):
                raise InputError(
                    f"With {setting}, the run needs {needed:g} {name}, but the cluster has "
                    f"{total.get(name, 0):g}. Ask for less, or add nodes."
                )

    def close(self) -> None:
        self._stack.close()

    def _connect(self, setting: str) -> None:
        options: dict[str, Any] = {"address": self.address}
        self._stack.enter_context(environment(QUIET))
        with ExitStack() as during_start:
            if self.private:
                self._stack.enter_context(environment(PRIVATE | TOKEN))
                home = self._make_private_home()
                options = _private_options(home)
            elif self.address != "auto":
                _check_reachable(str(self.address))
            ray = import_module("ray", setting)
            if self.private:
                self._force_loopback()
                during_start.enter_context(environment({"HOME": home}))
            # Ray installs a SIGTERM handler of its own, so put ours back afterwards.
            during_start.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
            self._stack.callback(ray.shutdown)
            try:
                _start(ray, options)
            except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
                reason = " ".join(str(error).split()).rstrip(".")
                raise InputError(
                    f"cluster={self.address or 'null'}: Ray cannot connect ({reason}). Run on one "
                    "of the cluster's nodes, with its token and its versions of Python and Ray."
                ) from None

    def _make_private_home(self) -> str:
        """A temporary home folder for the private Ray."""
        home = self._stack.enter_context(TemporaryDirectory(prefix="ray-"))
        # Without this file in its home, a head asks the clouds' metadata addresses.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        return home

    def _force_loopback(self) -> None:
        """Turn off Ray's switch for clusters, which an earlier import may have read already."""
        constants = vars(sys.modules["ray._private.ray_constants"])
        self._stack.callback(constants.update, ENABLE_RAY_CLUSTER=constants["ENABLE_RAY_CLUSTER"])
        constants["ENABLE_RAY_CLUSTER"] = False


def _private_options(home: str) -> dict[str, Any]:
    """The arguments of `ray.init` for a private Ray."""
    return {
        "address": "local",
        "include_dashboard": False,
        "num_cpus": cores(),
        "_temp_dir": home,  # so that its logs are removed too
        "resources": {"TPU": 0},  # or it would ask the metadata addresses for the kind of TPU
    }


def _has_resources(node: Mapping[str, float], resources: Mapping[str, float]) -> bool:
    return all(node.get(name, 0) >= amount for name, amount in resources.items())


def _start(ray: Any, options: Mapping[str, Any]) -> None:
    ray.init(**options, logging_level=logging.ERROR)


def _is_connected() -> bool:
    ray = sys.modules.get("ray")
    return ray is not None and bool(ray.is_initialized())


def _check_reachable(address: str) -> None:
    """Fail at once if nothing listens at `address`. Ray itself would try for minutes."""
    match = re.fullmatch(r"\[?([^/\s]+?)\]?:(\d{1,5})", address)
    if match is None:
        raise InputError(f"cluster={address} should be HOST:PORT of a Ray head, auto or null.")
    try:
        socket.create_connection((match[1], int(match[2])), REACH_SECONDS).close()
    except (OSError, OverflowError) as error:
        raise InputError(
            f"cluster={address} cannot be reached ({error}). Check the address, and that "
            "`ray start --head` has been run there."
        ) from None
