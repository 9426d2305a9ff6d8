"""What each of Querywright's processes does first."""

import atexit
import gc
import sys


def spare_the_collector() -> None:
    """Imports make hundreds of thousands of objects that all stay, and Python would scan them again and again."""
    modules = 0

    def exempt_imports(phase: str, _: dict[str, int]) -> None:
        nonlocal modules
        if phase == "start" and len(sys.modules) > modules:
            modules = len(sys.modules)
            gc.freeze()

    gc.set_threshold(50_000)
    gc.callbacks.append(exempt_imports)
    atexit.register(gc.freeze)
