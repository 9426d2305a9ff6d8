"""Finds out whether this machine, the model, a repository and any GitHub App are ready for a run."""

import os
from collections.abc import Callable
from pathlib import Path

from app.doctor.machine import examine_machine, examine_model
from app.doctor.repository import examine_repository
from harness.core.diagnosis import Diagnosis, Item
from harness.core.secrets import Redactor
from harness.core.settings import Settings


def diagnose(repository: Path, settings: Settings, *, run: bool, progress: Callable[[str], None]) -> Diagnosis:
    in_repository = examine_repository(repository, settings, run=run, progress=progress)
    redact = Redactor.of(settings)
    found = [*examine_machine(settings), _examine_model_if_set(settings), *in_repository]
    if os.environ.get("QUERYWRIGHT_APP_ID"):
        from app.doctor.github_app import examine_app  # GitHub's client takes half a second to load.

        found += examine_app()
    items = [item.model_copy(update={"detail": redact(item.detail)}) for item in found]
    return Diagnosis(ready=all(item.state != "missing" for item in items), items=items)


def _examine_model_if_set(settings: Settings) -> Item:
    if settings.api_key or settings.base_url or settings.model:
        return examine_model(settings)
    detail = "None is set. `review` and `analyze` need none. For `fix`, set OPENAI_API_KEY and QUERYWRIGHT_MODEL."
    return Item(section="Model", name="model", state="note", detail=detail)
