"""Spares the garbage collector the many lasting objects that imports make. They cost it a fifth of a short run."""

import atexit
import gc

_WHILE_IMPORTING = 100_000
_usual = gc.get_threshold()


def install() -> None:
    gc.set_threshold(_WHILE_IMPORTING, *_usual[1:])
    atexit.register(gc.freeze)


def begin_tests() -> None:
    """The tests meet the usual pace, unless the project has chosen its own."""
    if gc.get_threshold()[0] == _WHILE_IMPORTING:
        gc.set_threshold(*_usual)
