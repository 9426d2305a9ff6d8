"""The hooks inside each real test runner, on one small project."""

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.checks.pairing.traffic import Span
from harness.checks.suite import observe
from harness.checks.suite.layout import function_name, is_defined_as
from harness.checks.suite.observe import EntryNote, ReplayOptions, RunOptions
from harness.checks.suite.reach_map import ReachNote
from harness.evidence.replay.messages import CallCommand, CallReply, OtherCommand, StoppedCall
from harness.languages.javascript.runner import RUNNER
from tests.support import write_files

SHOP = """\
import { setTimeout as pause } from 'node:timers/promises'
/*types*/
export const double = (n) => n * 2
export function unused() {
  return 0
}
export function total(prices) {
  if (!prices.length) return Promise.reject(new Error('empty'))
  if (prices.length > 5) {
    return Promise.resolve(-1)
  }
  return pause(30, prices.reduce((a, b) => a + b))
}
export async function checkout(prices) {
  await pause(1)
  return double(await total(prices))
}
"""
SHOP_TESTS = """\
import assert from 'node:assert'
import { writeFileSync } from 'node:fs'
import { checkout, double } from '../src/shop.js'

describe('shop v1.0', () => {
  it('adds [twice]', async () => {
    const sum = await checkout([1, 2])
    writeFileSync('drawn', Math.random() + crypto.randomUUID())
    assert.equal(sum, 6)
  })
  it('fails', () => { assert.equal(double(1), 3) })
  it('fails', () => { throw new TypeError(`boom ${double(1)}`) })
  it.skip('waits', () => {})
})
"""
_IMPORTS = {"vitest": "import { describe, it } from 'vitest'; ", "node": "import { describe, it } from 'node:test'; "}
_TSCONFIG = {"compilerOptions": {"target": "es2022", "module": "nodenext", "isolatedModules": True, "types": []}}
_JEST = {"transform": {"\\.ts$": ["ts-jest", {"diagnostics": False}]}, "moduleNameMapper": {"^(\\..*)\\.js$": "$1"}}
_BUILD = "tsc --noCheck --noResolve --noLib --sourceMap --outDir dist"


@dataclass(frozen=True)
class Stack:
    runner: str
    script: str
    suffix: str = "ts"
    package_type: str = "module"


NO_HEADERS = {"(class)": "Headers"}
STACKS = {
    "Vitest": Stack("vitest", "vitest run --bail 1"),
    # A script that sets NODE_OPTIONS must not lose the hooks.
    "Jest with ts-jest": Stack("jest", "NODE_OPTIONS=--no-warnings jest --bail", package_type="commonjs"),
    "Mocha with ES modules": Stack("mocha", "mocha --bail --parallel", "js"),
    "node --test with tsx": Stack("node", "node --import tsx --test test/*.ts"),
    "node --test on a build": Stack("node", f"{_BUILD}; node --test dist/test/*.js"),
}


@dataclass(frozen=True)
class Project:
    root: Path
    suffix: str
    path: str

    def run(self, options, command="npm test"):
        """The finished process, and the folder of reports."""
        exchange = self.root.with_name(f"exchange-{len(list(self.root.parent.iterdir()))}")
        (reports := exchange / "reports").mkdir(parents=True)
        (exchange / "options.json").write_text(options.but(root=str(self.root)).model_dump_json())
        env = {"QUERYWRIGHT_RUN_OPTIONS": str(exchange / "options.json"), "QUERYWRIGHT_REPORTS": str(reports)}
        env |= {"PATH": self.path, "HOME": str(exchange), "npm_config_update_notifier": "false"}
        command, added = RUNNER.with_hooks(command, env, exchange / "hooks", exchange / "hooks", serial=False)
        done = subprocess.run(["bash", "-c", command], cwd=self.root, env=env | added, capture_output=True, text=True)
        return done, reports


def results_in(reports):
    return observe._results_in(file.read_bytes() for file in sorted(reports.glob("*.xml"))) or {}


def project_of(stack, folder, node_modules):
    heading, suffix = _IMPORTS.get(stack.runner, ""), stack.suffix
    files = {
        "package.json": json.dumps({"type": stack.package_type, "scripts": {"test": stack.script}, "jest": _JEST}),
        "tsconfig.json": json.dumps(_TSCONFIG),
        f"src/shop.{suffix}": SHOP.replace("/*types*/", "type Price = number" if suffix == "ts" else ""),
        f"test/shop.test.{suffix}": heading + SHOP_TESTS,
        f"test/broken.test.{suffix}": f"{heading}import '../src/missing.js'\nit('never runs', () => {{}})\n",
    }
    root = write_files(folder / "repo", files)
    (root / "node_modules").mkdir()
    for each in node_modules.iterdir():
        (root / "node_modules" / each.name).symlink_to(each)
    return Project(root, suffix, os.environ["PATH"])


@pytest.mark.parametrize("name", STACKS)
def test_a_runner_tells_what_each_test_did_and_runs_only_what_is_asked(name, tmp_path, node_modules):
    project = project_of(STACKS[name], tmp_path, node_modules)
    shop, file, broken = (f"{each}.{project.suffix}" for each in ("src/shop", "test/shop.test", "test/broken.test"))
    adds, fails = f"{file}::shop v1.0::adds [twice]", f"{file}::shop v1.0::fails"
    watching = RunOptions(watch={shop: None}, functions=[(shop, "total", 7)], test_files=[file, broken])
    done, reports = project.run(watching.but(timeline=True, map=True))

    results = results_in(reports)
    assert {test: result.outcome for test, result in results.items()} == {
        adds: "passed",
        fails: "failed",
        f"{fails}[2]": "failed",
        f"{file}::shop v1.0::waits": "skipped",
        broken: "failed",
    }, done.stdout + done.stderr
    assert done.returncode and results[adds].file == file
    assert RUNNER.failed_assertion.search(results[fails].message) and re.search(
        r"shop.test.[jt]s:11:", results[fails].message
    )
    assert not RUNNER.failed_assertion.search(results[f"{fails}[2]"].message)

    coverage = observe._read_coverage(reports / "lines")
    assert coverage.whole and {line for _, line in coverage.lines} - {1} == {3, 8, 9, 12, 15, 16}
    assert {function for _, function in coverage.functions} == {"<module>", "double", "total", "checkout"}
    ran = {note.test: set(note.functions.get(shop, ())) for note in observe._read_rows(reports / "map", ReachNote)}
    assert (ran[adds], ran[fails], ran[f"{fails}[2]"]) == ({3, 7, 12, 14}, {3}, {3})

    spans = observe._read_rows(reports / "timeline", Span)
    test, call = (max((s for s in spans if s.name == each), key=lambda s: s.end) for each in (adds, "total"))
    assert test.start < call.start < call.start + 0.025 < call.end < test.end  # It lasts until its promise settles.
    entries = {(note.test, note.entry) for note in observe._read_rows(reports / "entries", EntryNote)}
    assert entries == {(adds, f"{shop}:checkout@{file}:7")}

    drawn = (project.root / "drawn").read_text()
    (project.root / "drawn").unlink()
    done, reports = project.run(RunOptions(only_tests=[adds], timeline=True))
    assert (done.returncode, list(results_in(reports))) == (0, [adds]), done.stdout + done.stderr
    assert (project.root / "drawn").read_text() == drawn


@pytest.mark.parametrize("package_type", ["module", "commonjs"])
def test_a_script_imports_the_projects_typescript_and_ends(package_type, tmp_path, node_modules):
    project = project_of(Stack("", "", package_type=package_type), tmp_path, node_modules)
    script = tmp_path / RUNNER.script_file
    script.write_text(
        "import { checkout } from './src/shop.ts'\n"
        "setInterval(() => {}, 1000)\nconsole.log(await checkout([2, 3]))\nawait checkout([])\n"
    )
    options = RunOptions(report=False, script=str(script), watch={"src/shop.ts": [12]}, test_files=[script.name])
    done, reports = project.run(options, f"{RUNNER.interpreter} {script}")
    assert (done.returncode, done.stdout) == (1, "10\n"), done.stderr
    assert RUNNER.stack_frame.split(done.stderr)[-1] == "Error: empty\n"
    entries = {note.entry for note in observe._read_rows(reports / "entries", EntryNote) if note.line == 12}
    assert [entry.partition("@")[0] for entry in entries] == ["src/shop.ts:checkout"]
    assert not list(project.root.glob(".querywright-*"))


_SERVER = """\
import { once } from 'node:events'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'
import { checkout } from './src/shop.ts'
const server = createServer(async (request, response) => {
  if (Date.now() === 2000) return setImmediate(() => { throw new RangeError('too late') })
  response.end(`${await checkout(await json(request))}`)
})
await once(server.listen(0, '127.0.0.1'), 'listening')
const answer = await fetch(`http://127.0.0.1:${server.address().port}/carts/7`, { method: 'POST', body: '[2, 3]' })
console.log(await answer.text())
"""
_REFERENCE = "import { double } from './src/shop.ts'\nasync function reference(prices) { return double(prices[0]) }"


@pytest.mark.parametrize(
    ("entry", "reference", "call", "result"),
    [
        (
            "POST /carts/*",
            "",
            "POST /carts/7",
            {"status": "200", "location": None, "headers": NO_HEADERS, "body": '"10'},
        ),
        ("src/shop.ts:checkout", _REFERENCE, "checkout([ 2, 3 ])", "4"),
    ],
)
def test_a_stopped_script_is_called_and_then_goes_on(entry, reference, call, result, tmp_path, node_modules):
    project = project_of(Stack("", ""), tmp_path, node_modules)
    (script := tmp_path / RUNNER.script_file).write_text(_SERVER)
    for name in ("commands", "replies"):
        os.mkfifo(tmp_path / name)
    replay = ReplayOptions(test="", entry=entry, reference=reference, lines={"src/shop.ts": [16]}, folder=str(tmp_path))
    options = RunOptions(report=False, script=str(script), replay=replay)
    with ThreadPoolExecutor() as pool, (tmp_path / "commands").open("rb+", 0) as commands:
        running = pool.submit(project.run, options, f"{RUNNER.interpreter} {script}")
        with (tmp_path / "replies").open() as replies:
            stop = StoppedCall.model_validate_json(replies.readline())
            calls = (CallCommand(arguments=stop.arguments, keys=[], clock=clock) for clock in (1, 2))
            for command in (*calls, OtherCommand(do="resume")):
                commands.write(command.model_dump_json().encode() + b"\n")
            reply, late = (CallReply.model_validate_json(replies.readline()) for _ in range(2))
        done, _ = running.result()
    assert (stop.call, reply.result, reply.lines) == (call, result, [] if reference else [("src/shop.ts", 16)])
    assert late.raised == ("" if reference else "RangeError")  # It was thrown in a callback, and no answer came.
    assert (done.returncode, done.stdout) == (0, "10\n"), done.stderr


def test_a_title_keeps_its_dots_and_brackets():
    test = "test/a.test.ts::shop::takes v1.0 [eu][2]"
    assert function_name(test.removesuffix("[2]")) == function_name(test) == "takes v1.0 [eu]"
    assert is_defined_as(test, "shop.takes v1.0 [eu]") and not is_defined_as(test, "0 [us]")


def test_a_script_imports_json_as_a_bundler_would(tmp_path, node_modules):
    project = project_of(STACKS["Vitest"], tmp_path, node_modules)
    (project.root / "src/words.json").write_text('{"hello": "Hi", "not a name": 2}')
    source = "import all, { hello } from './src/words.json'\nconsole.log(hello, all['not a name'])\n"
    (script := tmp_path / RUNNER.script_file).write_text(source)
    done, _ = project.run(RunOptions(report=False, script=str(script)), f"{RUNNER.interpreter} {script}")
    assert done.stdout == "Hi 2\n", done.stderr
