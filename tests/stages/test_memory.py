"""What is stored in users' repositories: the memory of a round, the lessons and the conventions."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness.core.rounds import Memory
from harness.stages.checkpoint import Checkpoint
from harness.stages.lessons import MOST_LESSONS, learn, lesson_entries, parse_lessons
from harness.stages.recall import conventions
from tests.support import QUIET

LESSONS = ".querywright/lessons.md"
RULES = ["Never use SELECT * in reports.", "Amounts are numeric, never float."]


def taught(tree, *lessons):
    run = SimpleNamespace(start=tree, policy=tree, checkpoint=Checkpoint(tree), trace=QUIET)
    added, start = learn(run, lessons)
    return SimpleNamespace(start=start, lessons=added, gaps=run.checkpoint.gaps)


def test_stored_memory_keeps_its_form():
    """A field may be added to the file. None may change."""
    stored = json.loads(Path(__file__).with_name("memory.json").read_text())
    memory = Memory.model_validate(stored)
    assert memory.model_dump(mode="json", exclude_unset=True, exclude_computed_fields=True) == stored


@pytest.mark.parametrize(
    "text",
    [
        "- {}\n- {}\n",
        "\ufeff# Lessons\r\n\r\n* {}  \r\n*\t{}",
        "Lessons\r=======\r1. {}\r\r2) {}\r---\r",
        "<!-- version: 1\n- not this -->\n{}\n{}\n",
        "## SQL\n\u2022\u00a0{}\n\n```sql\nSELECT 1\n```\n## Money\n    * {}\n-\n- never use select * in reports\n",
        "- Never use SELECT *\n  in reports.\n- Amounts are numeric,\nnever float.\n---\n",
    ],
)
def test_lessons_are_read_however_people_save_them(text):
    assert parse_lessons(text.format(*RULES).encode()) == RULES


@pytest.mark.parametrize(
    ("content", "cause"),
    [("- é".encode("utf-16"), "Save the file as UTF-8"), (b"<!-- version: 2 -->\n- A rule", "format version 2")],
)
def test_a_lessons_file_that_cannot_be_read_is_a_gap_and_is_left_alone(tree_of, content, cause):
    tree, gaps = tree_of({LESSONS: content}), []
    run = taught(tree, RULES[0])
    assert (lesson_entries(tree, gaps.append), run.start, run.lessons) == ([], tree, [])
    assert cause in gaps[0] and cause in run.gaps[0]


def test_a_lesson_is_one_line_that_keeps_the_files_bytes(tree_of):
    old = f"\ufeff- {RULES[0]}\r\n- {RULES[1]}".encode()
    run = taught(tree_of({LESSONS: old}), "No <!-- in\n# templates", RULES[1].upper(), "x" * 501, " ")
    assert run.start.read(LESSONS) == old + b"\r\n- No <! -- in # templates\r\n"
    assert len(run.gaps) == 1 and "longer than 500" in run.gaps[0]
    assert parse_lessons(taught(tree_of({}), *RULES).start.read(LESSONS)) == RULES


def test_lessons_past_the_limit_are_a_gap(tree_of):
    tree, gaps = tree_of({LESSONS: "".join(f"- Rule {n}\n" for n in range(MOST_LESSONS + 2)).encode()}), []
    assert (len(lesson_entries(tree, gaps.append)), "2 lessons" in gaps[0]) == (MOST_LESSONS, True)
    assert "Remove some" in taught(tree, "One more").gaps[0]


def test_conventions_come_from_the_root_and_from_above_the_code(tree_of):
    files = {
        "AGENTS.md": b"docs/STYLE.md",
        "docs/STYLE.md": b"\xef\xbb\xbfRoot.\r\nRules.\r\n",
        "a/AGENTS.md": b"long " * 9000,
        "a/b/AGENTS.md": "é".encode("cp1252"),
        "other/AGENTS.md": b"Not these.",
    }
    gaps = []
    found = conventions(tree_of(files, links=["AGENTS.md"]), ["a/b/code.py"], gaps.append)
    assert (list(found), found["AGENTS.md"]) == (["AGENTS.md", "a/AGENTS.md"], "Root.\nRules.")
    assert sum(map(len, found.values())) == 16_000
    assert "a/b/AGENTS.md, line 1: not UTF-8" in gaps[0] and "only the first" in gaps[1]
