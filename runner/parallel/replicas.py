"""Data-parallel replicas of a learner, one to a process, which average their gradients over Gloo.

Every replica gets all decisions, so they agree on the input statistics and on the number of
updates. Each computes the gradient of its share of a batch, and its priorities and its KL penalty
follow from that share.
"""

import os
import socket
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import psutil
import torch
from torch import Tensor

from runner.core.errors import RunError
from runner.core.trees import Array

TIMEOUT = timedelta(minutes=5)  # how long a replica waits for the others at each step

_group: Any = None  # the process group, if this process is one of several replicas


def listen(host: str) -> socket.socket:
    """Open the socket at which the others find rank 0. Torch would listen on every address."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, 0), family=family)


def join(
    host: str, first: tuple[str, int], rank: int, count: int, listener: socket.socket | None
) -> None:
    """Join the process group of `count` replicas.

    `host` is this replica's address. `first` is that of the `listener`, which only rank 0 has.
    """
    global _group
    distributed: Any = torch.distributed
    handle = listener and listener.detach()
    store = distributed.TCPStore(*first, count, rank == 0, TIMEOUT, master_listen_fd=handle)
    # Left to itself, Gloo would listen on the address that the machine's name resolves to.
    os.environ["GLOO_SOCKET_IFNAME"] = _interface_of(host)
    _group = distributed.ProcessGroupGloo(store, rank, count, TIMEOUT)


def _interface_of(host: str) -> str:
    """The name of the network interface that has the address `host`."""
    for name, addresses in psutil.net_if_addrs().items():
        if any(address.address == host for address in addresses):
            return name
    raise RunError(f"Ray's address {host} is that of no network interface of this node.")


def share(rows: Array) -> Array:
    """This replica's share of a batch's rows. With fewer rows than replicas, each takes all."""
    if _group is None or len(rows) < _group.size():
        return rows
    return rows[_group.rank() :: _group.size()]


def averaged(gradients: dict[int, Tensor], weights: Sequence[Tensor]) -> dict[int, Tensor]:
    """The mean gradient over the replicas, by its index in `weights`, where any replica has one."""
    if _group is None:
        return gradients
    # One all-reduce carries every gradient, followed by a flag for each that says if it exists.
    parts = [
        gradients.get(i, torch.zeros_like(weight)).flatten() for i, weight in enumerate(weights)
    ]
    flags = parts[0].new_tensor([index in gradients for index in range(len(weights))])
    flat = torch.cat([*parts, flags])
    _group.allreduce([flat]).wait()
    flat.div_(_group.size())
    sizes = [len(part) for part in parts]
    *means, mean_flags = flat.split([*sizes, len(weights)])
    return {
        index: means[index].view_as(weights[index])
        for index, has_gradient in enumerate(mean_flags.tolist())
        if has_gradient
    }
