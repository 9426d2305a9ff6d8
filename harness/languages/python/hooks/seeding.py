"""Makes random numbers the same on both sides, also those behind `uuid` and `secrets`."""

import os
import random

_bytes, _real_urandom = random.Random(), os.urandom


def seed(value: object) -> None:
    random.seed(str(value))
    _bytes.seed(f"bytes {value}")
    _draw_from(lambda size: _bytes.getrandbits(8 * size).to_bytes(size, "big") if size else b"")


def _draw_from(source: object) -> None:
    os.urandom = random._urandom = source  # type: ignore[assignment,attr-defined]


# A forked child would otherwise draw the very bytes that its parent does.
os.register_at_fork(after_in_child=lambda: _draw_from(_real_urandom))
