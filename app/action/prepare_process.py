"""Builds a checkout's environments and databases into the cache, in a process that is given no token or key."""

import sys
from pathlib import Path

import structlog

from app.logs import start_logging
from app.startup import clean_up_on_signals
from harness.core.errors import QuerywrightError
from harness.core.settings import Settings
from harness.project import prepare_project
from harness.stages.prepare import survey
from harness.workspace.checkout import open_checkout
from harness.workspace.sandbox import Sandbox

log = structlog.get_logger()


def prepare(source: Path, settings: Settings) -> None:
    def progress(message: str) -> None:
        log.info("progress", message=message)

    sandbox = Sandbox.required(settings)
    with open_checkout(source) as checkout:
        found = survey(checkout)
        for project in found.projects:
            with prepare_project(project, checkout, found.config, settings, sandbox, progress) as prepared:
                log.info("prepared", project=project.path, gaps=" ".join(prepared.gaps))


if __name__ == "__main__":
    clean_up_on_signals()
    start_logging()
    try:
        prepare(Path(sys.argv[1]), Settings.load())
    except QuerywrightError as error:
        log.error("failed", cause=str(error))
        sys.exit(2)
