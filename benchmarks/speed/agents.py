"""One run of each agent on a fresh copy of the scenario. A run that did not do the work ends the benchmark."""

import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from app.demo.scripted_model import Script
from benchmarks.speed.meter import Measured, measure
from benchmarks.speed.scenario import TASK, USUAL_FILES, is_fixed, steps, write_repository
from harness.workspace.sandbox import SYSTEM_PATH

QUERYWRIGHT = Path(sys.executable).with_name("querywright")
# Both look this model's price up in the tables that they ship.
_MODEL = "gpt-4o-mini"


@contextmanager
def repository(file_count: int = USUAL_FILES, *, with_database: bool = False) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as work:
        write_repository(folder := Path(work, "repository"), file_count, with_database=with_database)
        yield folder


def run_querywright(state: Path, file_count: int = USUAL_FILES, *, with_database: bool = False) -> Measured:
    env = {"PATH": SYSTEM_PATH, "QUERYWRIGHT_STATE_DIR": str(state), "QUERYWRIGHT_MODEL": _MODEL}
    env |= {"QUERYWRIGHT_PRICE": "", "PYTHONPATH": str(Path(__file__).parents[2])}
    script = Script(writer=[step.ours for step in steps()])
    with repository(file_count, with_database=with_database) as folder:
        run = measure(lambda _: [QUERYWRIGHT, "fix", TASK, "--json"], script, folder, env)
    run.requests = [request for request in run.requests if request.stage == "writer"]
    _require(is_fixed(run.output.splitlines()[-1]), run)
    shown = zip(steps(), run.requests[-1].results, strict=False)
    _require(all(step.shows in result for step, result in shown), run)
    return run


def run_peer(venv: Path) -> Measured:
    with repository() as folder:
        trajectory = folder.with_name("trajectory.json")
        env = {
            "PATH": f"{venv}/bin:{SYSTEM_PATH}",
            "MSWEA_CONFIGURED": "true",
            "MSWEA_SILENT_STARTUP": "1",
            "MSWEA_GLOBAL_CONFIG_DIR": str(folder.with_name("config")),
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "DO_NOT_TRACK": "1",
        }

        def command(url: str) -> list[str | Path]:
            options = ["-y", "--exit-immediately", "-l", "0", "-c", "mini.yaml"]
            options += ["-c", f"model.model_kwargs.api_base={url}"]
            return [venv / "bin" / "mini", "-m", f"openai/{_MODEL}", "-t", TASK, "-o", trajectory, *options]

        run = measure(command, Script(other=[step.peers for step in steps()]), folder, env)
        _require(is_fixed((folder / "shop" / "totals.py").read_text()), run)
        _require(json.loads(trajectory.read_text())["info"]["exit_status"] == "Submitted", run)
    return run


def _require(holds: bool, run: Measured) -> None:
    if not holds or len(run.requests) != len(steps()):
        sys.exit(f"The run did not go as scripted ({len(run.requests)} requests):\n{run.output[-3000:]}")
