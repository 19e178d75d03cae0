"""Messages between a process and its own R worker. Arrays cross as raw buffers, outside the pickle."""

import pickle
import struct
from typing import IO, Any

import numpy as np


def send(stream: IO[bytes], message: object) -> None:
    buffers: list[pickle.PickleBuffer] = []
    body = pickle.dumps(message, protocol=5, buffer_callback=buffers.append)
    parts = [memoryview(body), *(buffer.raw() for buffer in buffers)]
    stream.write(struct.pack(f"<{len(parts) + 1}Q", len(parts), *(part.nbytes for part in parts)))
    for part in parts:
        stream.write(part)
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    (n_parts,) = _read(stream, 8).view("<u8")
    body, *buffers = (_read(stream, int(size)) for size in _read(stream, 8 * int(n_parts)).view("<u8"))
    return pickle.loads(body, buffers=buffers)


def _read(stream: Any, size: int) -> Any:
    buffer = np.empty(size, dtype=np.uint8)
    if stream.readinto(buffer) < size:
        raise EOFError
    return buffer
