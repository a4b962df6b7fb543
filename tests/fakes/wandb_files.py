"""Reads back what W&B has written offline. Its files are LevelDB logs of protobuf records."""

import json
import struct
from pathlib import Path

BLOCK = 32768
HEADER = struct.Struct("<IHB")  # a chunk's checksum, length and kind. The file's is as long
WHOLE, LAST = 1, 4


def records(path):
    from wandb.proto.wandb_internal_pb2 import Record

    data = path.read_bytes()
    position = HEADER.size
    record = b""
    while position + HEADER.size <= len(data):
        if (left := BLOCK - position % BLOCK) < HEADER.size:
            position += left
            continue
        _, length, kind = HEADER.unpack_from(data, position)
        position += HEADER.size + length
        record += data[position - length : position]
        if kind in (WHOLE, LAST):
            yield Record.FromString(record)
            record = b""


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


class Session:
    """One offline run's file: what one start or resume has sent."""

    def __init__(self, path):
        self.folder = path.parent
        self.history, self.summary, self.x_axes = [], {}, {}
        self.exit_code = None
        for record in records(path):
            kind = record.WhichOneof("record_type")
            if kind == "run":
                self.run = record.run
                self.config = values(record.run.config.update)
            elif kind == "history":
                self.history.append(values(record.history.item))
            elif kind == "summary":
                self.summary |= values(record.summary.update)
            elif kind == "metric":
                self.x_axes[record.metric.glob_name or record.metric.name] = (
                    record.metric.step_metric
                )
            elif kind == "exit":
                self.exit_code = record.exit.exit_code


def sessions(folder):
    paths = Path(folder).glob("wandb/offline-run-*/*.wandb")
    return sorted(map(Session, paths), key=lambda session: session.run.start_time.ToMicroseconds())
