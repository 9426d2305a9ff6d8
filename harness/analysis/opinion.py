"""The bugs that a model suspects. They are opinion, and are reported as that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field

from harness.checks.context import CheckResult
from harness.core.budget import Budget, Stop
from harness.core.errors import QuerywrightError
from harness.core.records import Finding
from harness.core.settings import Settings
from harness.core.text import clip, listed, one_line, squeeze
from harness.core.trace import Trace
from harness.model.client import ModelClient
from harness.model.transcript import Transcript
from harness.stages.conversation import Conversation, Unanswered, prompt
from harness.stages.inspection import SANDBOX_ROOT
from harness.tools.index import IndexTool
from harness.tools.reading import ReadTools
from harness.tools.toolbox import StageAnswer, Toolbox
from harness.workspace.cache import Cache
from harness.workspace.copies import fresh_copy
from harness.workspace.files import Folder
from harness.workspace.sandbox import Sandbox
from harness.workspace.tree import Tree

_MOST_STEPS = 20
_MOST_LISTED = 100
_REQUEST_CHARACTERS = 20_000


class Bug(BaseModel):
    path: str
    code_quote: Annotated[str, Field(description="An exact line of that file")]
    message: Annotated[str, Field(description="What goes wrong, and for which input")]


class SuspectedBugs(StageAnswer):
    """Hand in the bugs that you suspect, or an empty list."""

    tool = "report_bugs"
    bugs: list[Bug]


@dataclass
class Reader:
    settings: Settings
    trace: Trace
    budget: Budget
    schema_files: Sequence[str]
    model_name: str = ""

    def suspect(self, tree: Tree, files: list[str], request: str, found: Sequence[Finding]) -> CheckResult:
        """However the model fails, what was observed is still reported."""
        self.trace.progress("analyze", "Asking the model for suspected bugs")
        task = clip(request, _REQUEST_CHARACTERS)
        named, schema = listed(files, _MOST_LISTED), listed(list(self.schema_files), _MOST_LISTED)
        brief = prompt("analyze_brief", task=task, files=named, schema=schema, findings=found[:_MOST_LISTED])
        try:
            model = ModelClient(self.settings, self.trace)
            self.model_name = model.name
            bugs = self._ask(model, tree, Transcript(prompt("analyze"), self.trace.redact(brief)))
        except (Unanswered, Stop, QuerywrightError) as reason:
            return CheckResult(gaps=[f"No model read the code. {reason}"], incomplete=True)
        placed = (_placed(bug, tree) for bug in bugs)
        return CheckResult(findings=list(filter(None, placed)), gaps=model.gaps)

    def _ask(self, model: ModelClient, tree: Tree, transcript: Transcript) -> list[Bug]:
        with fresh_copy(tree) as root:
            reading = ReadTools(Folder(root, SANDBOX_ROOT), Sandbox.required(self.settings))
            finder = IndexTool(lambda: tree, Cache(self.settings.cache_folder))
            toolbox = Toolbox([reading.read_file, reading.search, finder.find_code], SuspectedBugs)
            budget = self.budget.portion(1, most_steps=_MOST_STEPS)
            conversation = Conversation("analyze", model, self.trace, budget, transcript, toolbox)
            return conversation.until_sound(lambda answer: _flaws(answer.bugs, tree)).bugs


def _flaws(bugs: Sequence[Bug], tree: Tree) -> list[str]:
    return [f"{bug.path} has no line {one_line(bug.code_quote, 100)}" for bug in bugs if not _placed(bug, tree)]


def _placed(bug: Bug, tree: Tree) -> Finding | None:
    """None unless the file really holds the quoted line."""
    path, quote = bug.path.removeprefix("./"), squeeze(bug.code_quote.strip().partition("\n")[0])
    for line, text in enumerate(tree.text(path).split("\n"), 1):
        if quote and quote in squeeze(text):
            return Finding(kind="review", path=path, line=line, message=one_line(bug.message, 600), witness=quote)
    return None
