"""A repository, a task, and thirty steps towards it, spelled once for each agent."""

import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from app.demo.scripted_model import Say, call

TASK = "average() in shop/totals.py fails for an empty list of prices. Make it return 0 in that case."
TEST_COMMAND = "python -m unittest"
USUAL_FILES = 20

_READ_MODULES = 16
_RULES_A_MODULE = 50
# Six lines each. A module stays under the 10,000 characters past which the peer cuts output, so both see all of it.
_RULE = '''def fee_{module}_{rule}(amount, discount=0):
    """The fee of tariff {rule}, in cents."""
    net = max(amount - discount, 0)
    return net * {rule} // 1000 + {module}


'''
_FAULT, _REMEDY = "/ len(prices)", "/ len(prices) if prices else 0"
_TOTALS = f"def average(prices):\n    return sum(prices) {_FAULT}\n"
_TESTS = """import unittest

from shop.totals import average


class AverageTest(unittest.TestCase):
    def test_two_prices(self):
        self.assertEqual(average([1, 3]), 2)

    def test_no_prices(self):
        self.assertEqual(average([]), 0)
"""


@dataclass(frozen=True)
class Step:
    ours: Say
    peers: Say
    shows: str = ""
    """What the model asks to read, and so must get whole."""


def write_repository(folder: Path, file_count: int, *, with_database: bool) -> None:
    """Files past the usual number go into a folder of their own, which no step reads or searches."""
    files = {"shop/__init__.py": "", "shop/totals.py": _TOTALS, "test_totals.py": _TESTS}
    files[".querywright.toml"] = f'test = "{TEST_COMMAND}"\n'
    if with_database:
        files[".querywright.toml"] += 'schema = ["schema.sql"]\n'
        files["schema.sql"] = "CREATE TABLE prices (id bigint PRIMARY KEY, cents integer NOT NULL);\n"
    files |= {_module_path(number): _module(number) for number in range(_READ_MODULES)}
    files |= {f"archive/tariffs_{number}.py": _module(number) for number in range(USUAL_FILES, file_count)}
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@localhost"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"]):
        subprocess.run(["git", *identity, *arguments], cwd=folder, check=True)


def is_fixed(text: str) -> bool:
    return _REMEDY in text


def steps() -> list[Step]:
    """Nine searches, sixteen reads of 300 lines, two small reads, an edit, a test run and the finish."""
    patterns = [*(f"def fee_{number}_1" for number in range(8)), "average"]
    reads = {_module_path(number): _module(number) for number in range(_READ_MODULES)}
    reads |= {"shop/totals.py": _TOTALS, "test_totals.py": _TESTS}
    return [
        *(Step(call("search", pattern=p, path="shop"), _bash(f"grep -rn {shlex.quote(p)} shop")) for p in patterns),
        *(Step(call("read_file", path=path), _bash(f"cat {path}"), text.strip()) for path, text in reads.items()),
        Step(
            call("edit_file", path="shop/totals.py", old=_FAULT, new=_REMEDY),
            _bash(f"sed -i 's|{_FAULT}|{_REMEDY}|' shop/totals.py"),
        ),
        Step(call("run_command", command=TEST_COMMAND), _bash(TEST_COMMAND)),
        Step(call("submit", summary="Return 0 for no prices."), _bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")),
    ]


def _module_path(number: int) -> str:
    return f"shop/tariffs_{number}.py"


def _module(number: int) -> str:
    return "".join(_RULE.format(module=number, rule=rule) for rule in range(_RULES_A_MODULE))


def _bash(command: str) -> Say:
    return call("bash", command=command)
