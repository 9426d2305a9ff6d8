"""The demo: label the sample repository's issue, follow the round, and show the pull request."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.markdown import Markdown
from rich.syntax import Syntax
from rich.text import Text

from app.demo.github import GitHubStandIn
from app.demo.github.state import StandInIssue, StandInPull, StandInRepository
from app.demo.replies import ISSUE_BODY, ISSUE_TITLE, demo_script
from app.demo.scripted_model import ScriptedModel
from app.demo.service import LogLine, running_service
from app.round.request import LABEL
from app.service.private_redis import private_redis
from harness.core.errors import QuerywrightError
from harness.core.settings import Settings
from harness.core.text import squeeze
from harness.report.inert import without_controls
from harness.workspace.sandbox import sandbox_problem
from harness.workspace.scratch import scratch_folder

DEFAULT_MODEL = "gpt-6.1-sol"
_SAMPLE = Path(__file__).parent / "sample"
_MODEL_SETTINGS = ("MODEL", "FALLBACK_MODELS", "API", "PRICE", "CONTEXT_WINDOW", "SANDBOX")
_LIMIT_SETTINGS = ("MAX_COST", "MAX_SECONDS", "MAX_STEPS")

_out = Console(highlight=False, markup=False, emoji=False)
_aside = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)


def sample_files() -> dict[str, bytes]:
    paths = (path for path in _SAMPLE.rglob("*") if path.is_file() and path.parent.name != "__pycache__")
    return {path.relative_to(_SAMPLE).as_posix(): path.read_bytes() for path in paths}


def run_demo() -> bool:
    """Runs the demo, and returns whether its round ended in a verified pull request."""
    own = Settings.load()
    state = own.state_dir.expanduser().absolute() / "demo"
    _aside.print("GitHub is a stand-in on this machine. Nothing is sent to github.com.")
    with (
        _model(own) as model,
        scratch_folder() as folder,
        GitHubStandIn(folder / "github") as github,
        private_redis(folder / "queue") as redis_url,
    ):
        repository = github.create_repository("acme/shop", sample_files())
        issue = repository.open_issue(ISSUE_TITLE, ISSUE_BODY)
        _show_issue(repository, issue)
        places = {"STATE_DIR": state, "CACHE_DIR": own.cache_folder, "REDIS_URL": redis_url, "OWNERS": "acme"}
        settings = {**model, **github.environment, **{f"QUERYWRIGHT_{k}": str(v) for k, v in places.items()}}
        outcome = _label_and_follow(github, repository, issue, settings)
        for pull in repository.pulls:
            _show_pull(repository, pull, state / "pull-request.md")
        _out.rule("The status comment on the issue")
        _out.print(_markdown(issue.comments[0].body))
    return outcome == "verified"


@contextmanager
def _model(own: Settings) -> Iterator[dict[str, str]]:
    """The environment for a real model if there is a key. Otherwise that for the scripted one."""
    if own.api_key:
        names = ["OPENAI_API_KEY", "OPENAI_BASE_URL", *(f"QUERYWRIGHT_{n}" for n in _MODEL_SETTINGS + _LIMIT_SETTINGS)]
        name = own.model or DEFAULT_MODEL
        why = "" if own.model else ", since QUERYWRIGHT_MODEL is not set"
        _aside.print(f"OPENAI_API_KEY is set, so a real model answers, at your cost: {name}{why}.")
        yield {**{key: os.environ[key] for key in names if key in os.environ}, "QUERYWRIGHT_MODEL": name}
        return
    _aside.print(
        "OPENAI_API_KEY is not set, so the model's replies are scripted. "
        "The server, Redis, git, PostgreSQL and the checks all really run."
    )
    if problem := sandbox_problem():
        _aside.print(f"The sandbox does not work here ({problem}), so the scripted commands run without it.")
    with ScriptedModel(demo_script()) as model:
        yield {**model.environment, "QUERYWRIGHT_SANDBOX": "off" if problem else "on"}


def _label_and_follow(
    github: GitHubStandIn, repository: StandInRepository, issue: StandInIssue, settings: dict[str, str]
) -> str:
    with running_service("serve", "--port", "0", settings=settings, on_event=_show_progress) as service:
        answer = github.label(repository, issue, LABEL).send(service.webhook_url)
        _step("[webhook]", f"The issue got the label {LABEL}. The signed delivery was answered {answer.status_code}.")
        if answer.is_error:
            raise QuerywrightError(f"The server refused the demo's delivery: {squeeze(answer.text)}")
        end = service.wait_for_event("ended", "failed", "postponed")
    if end["event"] != "ended":
        raise QuerywrightError(end["cause"])
    return str(end["outcome"])


def _show_progress(line: LogLine) -> None:
    if line["event"] == "progress":
        _step(f"[{line['stage']}]", line["message"])


def _step(stage: str, message: str) -> None:
    _aside.print(Text.assemble((f"{stage:<11}", "cyan"), without_controls(message)))


def _show_issue(repository: StandInRepository, issue: StandInIssue) -> None:
    _out.rule(f"Issue {repository.full_name}#{issue.number}")
    _out.print(_markdown(f"**{issue.title}**\n\n{issue.body}"))
    _out.rule("The round")


def _show_pull(repository: StandInRepository, pull: StandInPull, copy: Path) -> None:
    body = pull.body or ""
    _out.rule(f"{'Draft pull' if pull.draft else 'Pull'} request #{pull.number}: {pull.head} into {pull.base}")
    _out.print(pull.title, style="bold", end="\n\n")
    _out.print(_markdown(body))
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_text(body, encoding="utf-8")
    _out.print(f"\nThe whole text, with the folded replay, logs and cost: {copy}", soft_wrap=True)
    _out.rule("Files changed")
    diff = without_controls(repository.git("diff", f"{pull.base}...{pull.head}"))
    _out.print(Syntax(diff, "diff", theme="ansi_dark", background_color="default", word_wrap=True))


def _markdown(body: str) -> Markdown:
    """Renders the text up to its first `<details>`, which a terminal cannot fold."""
    return Markdown(body.partition("\n<details>")[0], inline_code_theme="ansi_dark")
