"""The file formats, written from their specifications."""

import struct

import numpy as np


def idx_bytes(array, code=0x08, dtype="u1"):
    array = np.asarray(array)
    header = struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape)
    return header + array.astype(dtype).tobytes()


def event_bytes(*events):
    """Each event is (x, y, polarity, microseconds)."""
    return b"".join(bytes([x, y]) + (p << 23 | t).to_bytes(3) for x, y, p, t in events)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
