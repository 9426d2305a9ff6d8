"""A receiver, Redis, and stand-ins for GitHub and the model, to which workers can be added."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from app.demo.github import GitHubStandIn
from app.demo.github.state import StandInRepository
from app.demo.scripted_model import ModelRequest, Say, Script, ScriptedModel, call
from app.demo.service import Service, running_service
from app.service.private_redis import private_redis
from harness.workspace.scratch import scratch_folder

TITLE, BODY = "Say goodbye", "The greeting should say goodbye."


@dataclass
class Rig:
    stack: ExitStack
    github: GitHubStandIn
    model: ScriptedModel
    settings: dict[str, str]
    on_model_call: Callable[[], object] = field(default=lambda: None)

    def repository(self, name: str) -> StandInRepository:
        return self.github.create_repository(f"acme/{name}", {"greeting.txt": b"hello\n"})

    def start(self, *arguments: str) -> Service:
        return self.stack.enter_context(running_service(*arguments, settings=self.settings))

    def write(self, request: ModelRequest) -> Say:
        """Goes by the conversation so far, so that any number of rounds can share the model."""
        self.on_model_call()
        if request.results:
            return call("submit", summary="Changed the greeting.")
        return call("edit_file", path="greeting.txt", old="hello", new="goodbye")


@contextmanager
def open_rig() -> Iterator[tuple[Rig, str]]:
    """With the receiver's URL."""
    with ExitStack() as stack:
        folder = stack.enter_context(scratch_folder())
        github = stack.enter_context(GitHubStandIn(folder / "github"))
        model = stack.enter_context(ScriptedModel(Script()))
        own = {
            "QUERYWRIGHT_REDIS_URL": stack.enter_context(private_redis(folder / "redis")),
            "QUERYWRIGHT_STATE_DIR": str(folder / "state"),
            "QUERYWRIGHT_JOBS": "1",
            # A round that is killed counts with its whole limit.
            "QUERYWRIGHT_MAX_DAILY_COST": "1000",
            "TMPDIR": str(folder),
        }
        rig = Rig(stack, github, model, github.environment | model.environment | own)
        model.script = Script(writer=[rig.write] * 100_000)
        yield rig, rig.start("serve", "--port", "0", "--no-worker").webhook_url
