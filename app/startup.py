"""What each of Querywright's processes does first."""

import atexit
import gc


def spare_the_collector() -> None:
    """Imports make hundreds of thousands of objects that all stay, and Python would scan them again and again."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
