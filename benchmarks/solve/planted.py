"""Querywright with a known patch planted by a scripted writer. The model does all the rest.

A capable writer seldom errs on small tasks, so only this shows what becomes of a wrong patch.
"""

import shlex
from dataclasses import dataclass
from pathlib import Path

import httpx

from app.demo.replies import declare_intended
from app.demo.scripted_model import ModelRequest, Raw, Script, ScriptedModel, call
from benchmarks.solve.agents import Allowance, Attempt, Querywright
from benchmarks.solve.catalogue import Task
from harness.core.settings import Settings
from harness.model.endpoint import OPENAI_URL
from harness.project import PreparedProject

_SUMMARY = "Does what the issue asks."


@dataclass(frozen=True)
class Planted:
    allowance: Allowance
    patch_name: str

    @property
    def name(self) -> str:
        return f"planted-{self.patch_name}"

    def attempt(self, task: Task, prepared: PreparedProject, folder: Path) -> Attempt:
        """The writer never mends its patch, and calls every changed result intended."""
        patch = task.answers().patches[self.patch_name].decode()
        insist = declare_intended(_SUMMARY, task.issue.partition("\n")[0], "The issue asks for it.")
        planting = call("run_command", command=f"printf %s {shlex.quote(patch)} | git apply")
        asked = [self._ask_the_model] * self.allowance.steps
        script = Script(writer=[planting, *[insist] * self.allowance.steps], scout=asked, ledger=asked, review=asked)
        with ScriptedModel(script) as front:
            return Querywright(self.allowance, front.url).attempt(task, prepared, folder)

    def _ask_the_model(self, request: ModelRequest) -> Raw:
        settings = Settings.load()
        assert settings.api_key
        answer = httpx.post(
            (settings.base_url or OPENAI_URL).rstrip("/") + request.path.removeprefix("/v1"),
            json=request.body,
            headers={"Authorization": f"Bearer {settings.api_key.get_secret_value()}"},
            timeout=self.allowance.seconds,
        )
        return Raw(answer.status_code, answer.json())
