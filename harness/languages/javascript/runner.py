"""Runs Vitest, Jest, Mocha, `node --test` and scripts, with `hooks/` loaded through NODE_OPTIONS.

The hooks enter each process through NODE_OPTIONS. They add probes to the repository's modules as those are compiled,
and find the source's lines through its source map. Where statements must be told apart by test, tests run one at a
time. A test's id is its file and its titles, as in `test/orders.test.ts::orders::are listed`.

Replay cannot call what only `beforeAll`, HTTP/2 or HTTPS reaches. It does not reset what a process keeps in memory, and
a test's fake timers stay in force. A transaction that the test holds is committed, and the application's savepoints
within it become real transactions.
"""

import json
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from harness.languages.runner import TestRunner


class NodeRunner(TestRunner):
    script_file = "case.mjs"
    interpreter = "querywright-node"
    script_guide = (
        "A script is a plain JavaScript ES module with top-level `await`, and the process ends when it does. It imports"
        " the project's packages, and its JavaScript or TypeScript by paths from the project's folder, such as"
        " `./src/orders.ts`. For a race it uses `Promise.all`. A reference function is JavaScript too, with any imports"
        " that it needs, and its entry is `path:function` or `path:Class.method`."
    )
    stack_frame = re.compile(r"(?m)^    at .*\n")
    failed_assertion = re.compile(r"(?m)^AssertionError\b|^Error: (?:expected |Snapshot .* mismatched)")
    caches = frozenset({".cache", ".vite", ".turbo", ".nyc_output", "coverage"})

    def with_hooks(
        self, command: str, env: Mapping[str, str], outside: Path, inside: Path, *, serial: bool
    ) -> tuple[str, dict[str, str]]:
        shutil.copytree(Path(__file__).with_name("hooks"), outside)
        for program in (outside / "bin").iterdir():
            program.chmod(0o755)
        places = {"options": env["QUERYWRIGHT_RUN_OPTIONS"], "reports": env["QUERYWRIGHT_REPORTS"]}
        (outside / "places.json").write_text(json.dumps(places))
        preload = f'--require "{inside}/preload.cjs" {env.get("NODE_OPTIONS", "")}'
        return command, {"NODE_OPTIONS": preload.strip(), "PATH": f"{inside}/bin:{env['PATH']}"}

    def missing_modules(self, output: str, paths: Iterable[str]) -> set[str]:
        """None, since nothing stands in for a missing package in Node."""
        return set()

    def names_in(self, test: str) -> list[str]:
        """A title may hold dots and brackets. Only one that is repeated gets a number."""
        return re.sub(r"\[\d+\]$", "", test).split("::")


RUNNER = NodeRunner()
