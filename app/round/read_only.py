"""What `agent:review` and `agent:analyze` share. Neither changes code or keeps a state."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from app.round import ending
from app.round.ending import Ending
from app.round.harness_messages import HarnessInput
from app.round.supervision import Supervisor, Withdrawn
from harness.core.records import ReviewResult
from harness.core.settings import Settings
from harness.project.config import Config


async def read_code(
    supervisor: Supervisor, policy: Config, harness_input: Callable[[str, float | None], HarnessInput]
) -> ReviewResult:
    """Runs the harness on the input that `harness_input` builds from the run's id and its limit in dollars.

    With no model or no money left, the checks that need no model still run.
    """
    settings = Settings.load()
    has_model = bool(settings.api_key and settings.model)
    money = await supervisor.reserve_money(policy) if has_model else None
    report = (await supervisor.run(lambda run_id: harness_input(run_id, money), money)).report
    assert report
    await supervisor.confirm_wanted()
    if has_model and money is None:
        gap = "No model read the code, since the repository has reached the App's limit on spending for the day."
        return report.model_copy(update={"gaps": [*report.gaps, gap]})
    return report


async def ending_of(work: Awaitable[Ending], supervisor: Supervisor) -> Ending:
    try:
        end = await work
    except Withdrawn as withdrawn:
        end = ending.withdrawn(withdrawn.withdrawal.reason)
    except Exception as error:
        end = ending.failed(ending.cause_of(error), ending.label_again(supervisor.watcher.kind))
    return replace(end, cost_usd=supervisor.spent)
