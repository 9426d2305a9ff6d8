"""`agent:analyze`: findings in the code as it is, as one comment on the issue."""

from app.round.context import RoundContext
from app.round.conversation import base_asked_for
from app.round.ending import Ending
from app.round.harness_messages import AnalysisInput, HarnessInput
from app.round.read_only import ending_of, read_code
from app.round.request import Labelling
from app.round.status import marker_for
from app.round.supervision import Supervisor, read_policy
from app.round.withdrawal import WithdrawalWatcher
from harness.report import inert
from harness.report.markdown import render_markdown


async def analyze(context: RoundContext, labelling: Labelling) -> Ending:
    number, text = context.request.number, labelling.text
    status = context.status(number, marker_for("analyze"))
    supervisor = Supervisor(
        context, status, WithdrawalWatcher(context.write_access, "analyze", number, text.at, text=text)
    )
    async with status.working():
        end = await ending_of(_report(context, labelling, supervisor), supervisor)
    return await status.finish(end)


async def _report(context: RoundContext, labelling: Labelling, supervisor: Supervisor) -> Ending:
    body, clone = labelling.text.body, await context.new_clone()
    branch = base_asked_for([body]) or context.repository.default_branch
    commit = await context.fetch_branch(clone, branch)
    await clone.check_out(commit)

    def harness_input(run_id: str, money: float | None) -> HarnessInput:
        words = f"{labelling.text.title}\n\n{body}"
        return HarnessInput(analysis=AnalysisInput(run_id=run_id, folder=clone.folder, words=words, max_cost=money))

    report = await read_code(supervisor, await read_policy(clone, commit), harness_input)
    intro = f"Analysed {inert.code(branch)} at {commit.id[:12]}. Nothing was changed."
    return Ending(report.status, render_markdown(report, context=intro))
