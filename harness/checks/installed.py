"""Whether the checks ran with the dependencies that the patch names."""

from collections.abc import Iterator

from harness.checks.account import Claim, Examined, doubted
from harness.checks.context import CheckResult
from harness.checks.runs import Runs

_AWAITS_APPROVAL = "They are installed, and the patch is checked again, once a writer approves it."
_NOT_INSTALLED = "They are installed by the project's setup, if it succeeds and no environment of your own is in use."


def check(runs: Runs) -> Iterator[CheckResult]:
    context = runs.context
    manifests = [piece for piece in context.pieces if piece.kind == "dependencies"]
    installed = [piece for piece in manifests if piece.path in context.installed]
    remedy = _AWAITS_APPROVAL if context.task else _NOT_INSTALLED
    others = [piece for piece in manifests if piece not in installed]
    claims: list[Claim] = [Examined(piece, "The patch's code ran with these dependencies.") for piece in installed]
    claims += doubted(others, "The checks ran with the base's dependencies.", remedy, is_up_to_the_writer=False)
    yield CheckResult(claims=claims)
