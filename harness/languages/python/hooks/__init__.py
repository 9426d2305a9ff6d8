"""Copied into the sandbox, and installed at the start of each Python process that a check runs.

That is the project's own Python, which may be as old as 3.8 and has none of our packages.
"""

import os
import sys


def install() -> None:
    if "QUERYWRIGHT_ORDERS" not in os.environ:
        return
    from .report import ORDERS

    if ORDERS["report"]:
        from . import unittest_runner

        unittest_runner.install()
        plugins = [os.environ.get("PYTEST_PLUGINS"), f"{__name__}.pytest_plugin"]
        os.environ["PYTEST_PLUGINS"] = ",".join(filter(None, plugins))
    if ORDERS["stand_ins"]:
        from .stand_ins import StandIns

        sys.meta_path.append(StandIns(ORDERS["stand_ins"]))
    if ORDERS["watch"]:
        from .tracer import Tracer

        Tracer().install()
