"""Says what a run would do, without running anything."""

from collections.abc import Iterator

from harness.core.ledger import Ledger
from harness.stages.context import RunContext
from harness.stages.triage import triage


def describe(run: RunContext, ledger: Ledger) -> Iterator[str]:
    triaged, budget = triage(run, ledger), run.budget
    if triaged.question:
        yield f"Ask: {triaged.question.text}"
        return
    yield f"Work on a private copy of {len(run.base.files):,} files."
    if triaged.repair:
        yield f"{triaged.repair.description}, with no model."
    else:
        limits = f"${budget.max_cost:g}, {budget.max_seconds:,.0f} s and {budget.max_steps} steps"
        model = run.settings.model or "a model (QUERYWRIGHT_MODEL is not set)"
        yield f"Scout, write and review with {model}, within {limits}."
    if run.scope:
        yield f"Change only {', '.join(run.scope)}."
    for entry in ledger.entries:
        yield f"Keep the lesson: {entry.text}" if entry.is_lesson else f"Enforce: {entry.text}."
    for project in run.survey.projects:
        where = "" if project.path == "." else f" in {project.path}"
        if project.setup:
            yield f"Set up{where}, unless an environment is prepared or cached: {project.setup}"
        for database in project.databases:
            yield f"Provide {database.engine} at {database.host}:{database.port}{where}."
        if schema := project.migrate or ", ".join(project.schema_files):
            yield f"Build the schema{where} from: {schema}"
        yield (
            f"Test base and patch{where} with: {project.test}"
            if project.test
            else f"Run no tests{where}: none were found."
        )
        if project.lint:
            yield f"Lint{where} with: {project.lint}"
