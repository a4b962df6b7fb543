"""A user's module, whose classes tell where they run."""

import os
import socket

import numpy as np


def node():
    """The last number of this node's address."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect(("10.99.0.1", 9))  # which sends nothing
        return int(probe.getsockname()[0].rpartition(".")[2])


class Spy:
    def __init__(self, context, fault=None):
        self.context, self.fault = context, fault

    def act(self, view):
        self.context.log("node", node())
        if self.fault and not view.test:
            os._exit(1) if self.fault == "exit" else 1 / 0
        return np.zeros(view.acts.shape, int)
