"""Small repositories and scripted replies that several test files use."""

import subprocess
import textwrap
import time
from pathlib import Path

import psutil

from app.demo.scripted_model import call
from harness.core.secrets import Redactor
from harness.core.trace import Trace

SAMPLE = Path(__file__).parents[1] / "app" / "demo" / "sample"
QUIET = Trace("run", None, Redactor(), None)

TASK = "mean() of an empty list raises an error. It must return 0 for an empty list."
STATS = "def mean(values):\n    return sum(values) / len(values)\n\n\ndef largest(values):\n    return max(values)\n"
FIXED_STATS = STATS.replace("/ len(values)", "/ len(values) if values else 0")
STATS_TESTS = """\
import unittest

from stats import largest, mean


class StatsTest(unittest.TestCase):
    def test_mean(self):
        self.assertEqual(mean([1, 3]), 2)
        self.assertEqual(mean([5]), 5)

    def test_largest(self):
        self.assertEqual(largest([1, 3]), 3)
"""
EMPTY_TEST = "\n    def test_empty(self):\n        self.assertEqual(mean([]), 0)\n"
CONFIG = 'test = "python -m unittest"\n'
STATS_REPO = {"stats.py": STATS, "test_stats.py": STATS_TESTS, ".querywright.toml": CONFIG}
GOOD_FIX = {"stats.py": FIXED_STATS, "test_stats.py": STATS_TESTS + EMPTY_TEST}

SUBMIT = call("submit", summary="Return 0 for an empty list.")


def writes(files):
    return [call("create_file", path=path, content=content) for path, content in files.items()]


def write_files(folder, files):
    """None deletes a file."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        else:
            path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
    return folder


def git(folder, *arguments, stdin=None):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
    return subprocess.run(
        ["git", *identity, *arguments], cwd=folder, input=stdin, check=True, capture_output=True
    ).stdout


def commit_all(folder):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "base")
    return folder


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.relative_to(folder).parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def processes_with(word):
    return [p for p in psutil.process_iter(["cmdline"]) if word in (p.info["cmdline"] or ())]


def wait_until_gone(word):
    """A killed process takes a moment to go. If one survives, the test's own time limit fails it."""
    while processes_with(word):
        time.sleep(0.02)


def by_name(checks):
    return {check.name: check for check in checks}


def statements(received):
    return [each.text for each in received]


def states(account):
    """Each piece's state, by its name or else its path."""
    return {entry.name or entry.path: entry.state for entry in account}


def unexamined(account):
    return " ".join(entry.reason for entry in account if entry.state == "unexamined")
