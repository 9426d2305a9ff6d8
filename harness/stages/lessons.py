"""The lessons file: lasting rules, one in each list item, which people review and edit by hand."""

import re
from collections.abc import Callable, Iterable, Iterator

from harness.checks.suite.layout import LESSONS_FILE
from harness.core.errors import QuerywrightError
from harness.core.ledger import LedgerEntry
from harness.core.text import counted, decode_text, one_line, squeeze
from harness.stages.context import RunContext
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
_TYPED_BULLET = re.compile(r"^(?:[\u2013\u2014\u2022-]|\*(?=\s))\s*")


def parse_lessons(content: bytes) -> list[str]:
    """Raises `QuerywrightError` for a file that cannot be read."""
    text = decode_text(content, LESSONS_FILE, _MAX_BYTES)
    if (version := _VERSION.search(text)) and version[1] != str(FORMAT_VERSION):
        raise QuerywrightError(f"{LESSONS_FILE} has the format version {version[1]}. Upgrade Querywright.")
    lessons: dict[str, str] = {}
    for item in _items(_COMMENT.sub("", text)) if text else ():
        lessons.setdefault(_normalized(item), _TYPED_BULLET.sub("", squeeze(item)))
    return [lesson for key, lesson in lessons.items() if key]


def _items(markdown: str) -> Iterator[str]:
    """Each item of a list, and each line of text outside one. Headings and fenced code are neither."""
    from markdown_it import MarkdownIt

    tokens = MarkdownIt("js-default").parse(markdown)
    for position, token in enumerate(tokens):
        if token.type == "code_block" or tokens[position - 1].type == "paragraph_open":
            in_list = token.level > 1
            yield from [token.content] if in_list else token.content.split("\n")


def lesson_entries(policy: Tree, add_gap: Callable[[str], None]) -> list[LedgerEntry]:
    try:
        lessons = parse_lessons(policy.read(LESSONS_FILE))
    except QuerywrightError as error:
        add_gap(f"No lesson was applied. {error}")
        return []
    kept = [lesson for lesson in lessons if len(lesson) <= LESSON_CHARACTERS][:MOST_LESSONS]
    if dropped := len(lessons) - len(kept):
        limits = f"at most {MOST_LESSONS} lessons of {LESSON_CHARACTERS} characters"
        add_gap(f"Not applied: {counted(dropped, 'lesson')} in {LESSONS_FILE}, which may hold {limits}.")
    return [LedgerEntry(text=lesson, quote=lesson, is_lesson=True) for lesson in kept]


def learn(run: RunContext, lessons: Iterable[str]) -> tuple[list[str], Tree]:
    """The lessons that are neither in the file nor in force already, and the run's start with those added."""
    added, tree = [], run.start
    for lesson in (squeeze(text).replace("<!--", "<! --") for text in lessons):
        try:
            if content := _with_lesson(lesson, tree.read(LESSONS_FILE), run.policy.read(LESSONS_FILE)):
                tree = tree.with_content(LESSONS_FILE, content)
                added.append(lesson)
                run.trace.progress("ledger", f"A lesson for {LESSONS_FILE}: {lesson}")
        except QuerywrightError as error:
            run.checkpoint.add_gaps(f'The lesson "{one_line(lesson, 80)}" was not added. {error}')
    return added, tree


def _with_lesson(lesson: str, content: bytes, in_force: bytes) -> bytes | None:
    known = {_normalized(each) for each in (*parse_lessons(content), *parse_lessons(in_force))}
    if _normalized(lesson) in {"", *known}:
        return None
    if len(lesson) > LESSON_CHARACTERS:
        raise QuerywrightError(f"It is longer than {LESSON_CHARACTERS} characters. Shorten it.")
    if len(known) >= MOST_LESSONS:
        raise QuerywrightError(f"{LESSONS_FILE} holds {MOST_LESSONS} already. Remove some.")
    content = content or _HEADING.encode()
    end = b"\r\n" if b"\r\n" in content else b"\n"
    content += (b"" if content.endswith(b"\n") else end) + f"- {lesson}".encode() + end
    if _normalized(lesson) not in map(_normalized, parse_lessons(content)):
        raise QuerywrightError(f"At the end of {LESSONS_FILE} it would be read as markup. Write it in by hand.")
    return content


def _normalized(lesson: str) -> str:
    """Drops the letter case and the punctuation, so that a rule which is stated twice is recognised."""
    return " ".join(re.findall(r"\w+|[<>=!+/%]", lesson.casefold()))
