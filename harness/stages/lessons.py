"""The lessons file: lasting rules, one an item, which people review and edit by hand."""

import re
from collections.abc import Iterable

from harness.checks.suite.layout import LESSONS_FILE
from harness.core.errors import QuerywrightError
from harness.core.ledger import Entry
from harness.core.text import counted, decode_text, one_line, squeeze
from harness.stages.run import Run
from harness.workspace.tree import Tree

FORMAT_VERSION = 1
MOST_LESSONS = 50
LESSON_CHARACTERS = 500

_MAX_BYTES = 100_000
_HEADING = f"""\
# Lessons

<!-- version: {FORMAT_VERSION}
Each item is a rule that Querywright's changes to this repository must keep. Edit and remove them freely. -->

"""
_VERSION = re.compile(r"<!--\s*version\s*[:=]?\s*(\d+)", re.IGNORECASE)
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_HEADING_OR_RULER = re.compile(r"^ {0,3}#+(?:[^\S\n].*)?$|^(?:\w.*\n)?[-=*_]{3,}[^\S\n]*$", re.MULTILINE)
_BULLET = re.compile(r"(?:[-*+\u2013\u2014\u2022]|\d+[.)])(?:\s+|$)")


def parse_lessons(content: bytes) -> list[str]:
    """Each item of a list, and each line outside one. Raises `QuerywrightError` for a file that cannot be read."""
    text = decode_text(content, LESSONS_FILE, _MAX_BYTES)
    if (version := _VERSION.search(text)) and version[1] != str(FORMAT_VERSION):
        raise QuerywrightError(f"{LESSONS_FILE} has the format version {version[1]}. Upgrade Querywright.")
    lessons: list[str] = []
    in_item = False
    for line in _HEADING_OR_RULER.sub("", _COMMENT.sub("", text)).split("\n"):
        if not (words := squeeze(line)):
            in_item = False
        elif bullet := _BULLET.match(words):
            lessons.append(words[bullet.end() :])
            in_item = True
        elif in_item or (lessons and line[0].isspace()):
            lessons[-1] = f"{lessons[-1]} {words}".strip()
        else:
            lessons.append(words)
    return list({_essence(lesson): lesson for lesson in lessons if _essence(lesson)}.values())


def lesson_entries(policy: Tree, gaps: list[str]) -> list[Entry]:
    try:
        lessons = parse_lessons(policy.read(LESSONS_FILE))
    except QuerywrightError as error:
        gaps.append(f"No lesson was applied. {error}")
        return []
    kept = [lesson for lesson in lessons if len(lesson) <= LESSON_CHARACTERS][:MOST_LESSONS]
    if dropped := len(lessons) - len(kept):
        limits = f"at most {MOST_LESSONS} lessons of {LESSON_CHARACTERS} characters"
        gaps.append(f"Not applied: {counted(dropped, 'lesson')} in {LESSONS_FILE}, which may hold {limits}.")
    return [Entry(text=lesson, quote=lesson, is_lesson=True) for lesson in kept]


def learn(run: Run, lessons: Iterable[str]) -> None:
    """Add each to the file where editing starts, unless it is there or in force already."""
    for lesson in (squeeze(text).replace("<!--", "<! --") for text in lessons):
        try:
            if content := _with_lesson(lesson, run.start.read(LESSONS_FILE), run.policy.read(LESSONS_FILE)):
                run.start = run.start.with_content(LESSONS_FILE, content)
                run.lessons.append(lesson)
                run.trace.progress("ledger", f"A lesson for {LESSONS_FILE}: {lesson}")
        except QuerywrightError as error:
            run.gaps.append(f'The lesson "{one_line(lesson, 80)}" was not added. {error}')


def _with_lesson(lesson: str, content: bytes, in_force: bytes) -> bytes | None:
    known = {_essence(each) for each in (*parse_lessons(content), *parse_lessons(in_force))}
    if _essence(lesson) in {"", *known}:
        return None
    if len(lesson) > LESSON_CHARACTERS:
        raise QuerywrightError(f"It is longer than {LESSON_CHARACTERS} characters. Shorten it.")
    if len(known) >= MOST_LESSONS:
        raise QuerywrightError(f"{LESSONS_FILE} holds {MOST_LESSONS} already. Remove some.")
    content = content or _HEADING.encode()
    end = b"\r\n" if b"\r\n" in content else b"\n"
    return content + (b"" if content.endswith(b"\n") else end) + f"- {lesson}".encode() + end


def _essence(lesson: str) -> str:
    """Without the case, quotation marks and full stop that differ when a rule is said twice."""
    return " ".join(re.findall(r"\w+|[<>=!*+/%]", lesson.casefold()))
