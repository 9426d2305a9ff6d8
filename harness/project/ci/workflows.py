"""The Linux jobs of a repository's GitHub workflows, one for each combination of their matrix."""

import itertools
import math
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from harness.project.ci.expressions import UNKNOWN, Context, as_text, evaluate, fill, may_run
from harness.project.effort import spend
from harness.project.environment import WORKSPACE
from harness.project.files import Files, items, table
from harness.project.services import Container, container_of_action, published_ports

_MOST_COMBINATIONS = 256
_MOST_NESTING = 3
_GITHUB = {"workspace": str(WORKSPACE), "event_name": "pull_request", "*": UNKNOWN}
_RUNNER = {"os": "Linux", "temp": "/tmp", "*": UNKNOWN}


@dataclass(frozen=True)
class WorkflowStep:
    script: str
    folder: str
    env: Mapping[str, str]


@dataclass(frozen=True)
class ActionStep:
    name: str
    """Without its version, as in actions/setup-python."""
    inputs: Mapping[str, str]


@dataclass
class WorkflowJob:
    workflow: str
    name: str
    matrix: Mapping[str, object]
    combinations: int
    on_changes: bool
    """Whether pull requests or pushes start it, as opposed to a schedule or a release."""
    image: str = ""
    """Of the container that it runs in."""
    actions: list[ActionStep] = field(default_factory=list)
    """Those that we do not follow, such as one that sets up a language."""
    containers: list[Container] = field(default_factory=list)
    steps: list[WorkflowStep] = field(default_factory=list)

    @property
    def source(self) -> str:
        return f"{self.workflow}, job {self.name}" if self.name else self.workflow


def workflow_paths(files: Files) -> list[str]:
    return sorted(path for path in files.paths if re.fullmatch(r"\.github/workflows/[^/]+\.ya?ml", path))


def read_jobs(files: Files, path: str) -> Iterator[WorkflowJob]:
    """The jobs of one workflow. Iterate within `files.bounded`, which limits the work."""
    return _jobs_in(files, path, {}, 0)


def _jobs_in(files: Files, path: str, given: Mapping[str, str], depth: int) -> Iterator[WorkflowJob]:
    workflow = files.yaml(path)
    inputs = _inputs(table(workflow, "on", "workflow_call", "inputs"), given)
    triggers = as_text(list(table(workflow, "on")) or workflow.get("on"))
    on_changes = bool(re.search("pull_request|push|merge_group|workflow_call", triggers))
    for name, raw in table(workflow, "jobs").items():
        spec = table(raw)
        context: dict[str, object] = {"github": _GITHUB, "runner": _RUNNER, "inputs": inputs}
        context["env"] = _variables(workflow, context)
        combinations = _combinations(table(spec, "strategy").get("matrix"), context)
        for matrix in combinations:
            spend(len(matrix) + len(given))
            inner = {**context, "matrix": matrix}
            if re.search("(?i)windows|macos", fill(spec.get("runs-on"), inner)) or not may_run(spec.get("if"), inner):
                continue
            if (called := as_text(spec.get("uses"))).startswith("./") and depth < _MOST_NESTING:
                yield from _jobs_in(files, called[2:], _variables(spec, inner, "with"), depth + 1)
                continue
            job = WorkflowJob(path, name, {**given, **matrix}, len(combinations), on_changes)
            _read_job(files, job, workflow, spec, inner)
            yield job


def _read_job(
    files: Files, job: WorkflowJob, workflow: object, spec: dict[str, Any], context: dict[str, object]
) -> None:
    env = {**table(context["env"]), **_variables(spec, context), **_variables(spec.get("container"), context)}
    context["env"] = env
    services = {}
    for name, raw in table(spec, "services").items():
        service = table(raw)
        ports = published_ports(fill(port, context) for port in items(service.get("ports")))
        # A job that runs in a container reaches a service by its name, on the service's own port.
        host, published = (name, {}) if spec.get("container") else ("localhost", ports)
        image = fill(service.get("image"), context)
        job.containers.append(Container(image, _variables(service, context), host, published, job.source))
        services[name] = {"ports": {str(inner): str(outer) for inner, outer in ports.items()}}
    context["job"] = {"services": services, "*": UNKNOWN}
    job.image = fill(table(spec, "container").get("image", spec.get("container")), context)
    defaults = {**table(workflow, "defaults", "run"), **table(spec, "defaults", "run")}
    _read_steps(files, job, spec.get("steps"), context, fill(defaults.get("working-directory"), context), 0)


def _read_steps(files: Files, job: WorkflowJob, steps: object, context: Context, folder: str, depth: int) -> None:
    for step in map(table, items(steps)):
        env = {**table(context["env"]), **_variables(step, context)}
        spend()
        inner = {**context, "env": env}
        if not may_run(step.get("if"), inner):
            continue
        action, options = as_text(step.get("uses")), _variables(step, inner, "with")
        if "run" in step and not re.match("pwsh|powershell|cmd|python", as_text(step.get("shell"))):
            where = (fill(step.get("working-directory"), inner) or folder).replace(str(WORKSPACE), ".")
            job.steps.append(WorkflowStep(fill(step["run"], inner), posixpath.normpath(where or "."), env))
        elif action.startswith("./") and depth < _MOST_NESTING:
            spec = files.yaml(f"{action}/action.yml") or files.yaml(f"{action}/action.yaml")
            inner["inputs"] = _inputs(table(spec, "inputs"), options)
            _read_steps(files, job, table(spec, "runs").get("steps"), inner, "", depth + 1)
        elif container := container_of_action(action, options, job.source):
            job.containers.append(container)
        else:
            job.actions.append(ActionStep(action.partition("@")[0].lower(), options))


def _inputs(declared: Mapping[str, object], given: Mapping[str, str]) -> dict[str, object]:
    return {name: table(spec).get("default", UNKNOWN if table(spec).get("required") == "true" else "")
            for name, spec in declared.items()} | dict(given)  # fmt: skip


def _variables(holder: object, context: Context, key: str = "env") -> dict[str, str]:
    return {name: fill(value, context) for name, value in table(holder, key).items()}


def _combinations(raw: object, context: Context) -> list[dict[str, object]]:
    matrix = evaluate(raw, context)
    if not isinstance(matrix, dict):
        return [{"*": UNKNOWN} if matrix else {}]
    lists = {name: items(evaluate(values, context)) for name, values in matrix.items()}
    included, excluded = (list(map(table, lists.pop(key, []))) for key in ("include", "exclude"))
    count = min(math.prod(min(len(values), _MOST_COMBINATIONS) for values in lists.values()), _MOST_COMBINATIONS)
    spend(10 * count * (len(lists) + sum(len(each) + 1 for each in (*included, *excluded))))
    products = itertools.islice(itertools.product(*lists.values()), _MOST_COMBINATIONS) if lists else ()
    originals = [dict(zip(lists, values, strict=True)) for values in products]
    originals = [each for each in originals if not any(out and out.items() <= each.items() for out in excluded)]
    additions = []
    for extra in included:
        fitting = [each for each in originals if all(each[name] == extra[name] for name in extra.keys() & lists.keys())]
        for each in fitting:
            each.update(extra)
        if not fitting:
            additions.append(extra or {"*": UNKNOWN})
    return [{name: evaluate(value, context) for name, value in each.items()} for each in [*originals, *additions]]
