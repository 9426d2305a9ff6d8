"""Copied into the sandbox, and installed at the start of each Python process that a check runs.

That is the project's own Python, which may be as old as 3.8 and has none of our packages.
"""

import os
import sys


def install() -> None:
    if "QUERYWRIGHT_RUN_OPTIONS" not in os.environ:
        return
    from . import collector
    from .report import OPTIONS, claim_process

    collector.install()
    if OPTIONS["report"]:
        from . import unittest_runner

        unittest_runner.install()
        plugins = [os.environ.get("PYTEST_PLUGINS"), f"{__name__}.pytest_plugin"]
        os.environ["PYTEST_PLUGINS"] = ",".join(filter(None, plugins))
    if OPTIONS["stand_ins"]:
        from .stand_ins import StandIns

        sys.meta_path.append(StandIns(OPTIONS["stand_ins"]))
    if OPTIONS["replay"]:
        from .replay import lines
        from .seeding import seed

        seed(0)
        lines.install()
        if OPTIONS["script"] and claim_process():
            from .importing import after_import
            from .replay.interception import intercept

            # Not before, since the script may have to set up a framework first.
            entry = OPTIONS["replay"]["entry"]
            after_import(entry.partition(":")[0], lambda _: intercept(entry))
    if OPTIONS["map"]:
        from . import reach

        reach.install()
    if OPTIONS["watch"] and not OPTIONS["replay"]:
        from .tracer import Tracer

        Tracer().install()
    if OPTIONS["map"] or not all(
        path.endswith(".py") for path in (OPTIONS["replay"] or {}).get("lines", OPTIONS["watch"])
    ):
        from . import templates

        templates.install()
