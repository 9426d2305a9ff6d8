"""Whether an edit to a Dockerfile, a workflow, a Makefile, a script or the like may reach a database.

Nothing runs such a file here. It gets at a database in three ways: it names one or its tools, it starts one of the
repository's programs, or it sets a variable that one of those reads.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from harness.languages.references import References
from harness.languages.registry import is_program_or_sql
from harness.workspace.change import FileChange

_FILES = re.compile(
    r"(?i)(?:^|/)(?:[\w.-]*(?:Docker|Container)file[\w.-]*|(?:docker-)?compose[\w.-]*\.ya?ml|Makefile|justfile|Procfile"
    r"|Caddyfile|[\w.-]*nginx[\w.-]*\.conf|\.gitlab-ci\.yml|\.env[\w.-]*\.(?:example|sample|template|dist))$"
    r"|^\.github/(?:workflows|actions)/.*\.ya?ml$|(?:^|/)\.(?:devcontainer|circleci)/.*\.(?:json|ya?ml)$"
    r"|(?:^|/)(?:charts?|helm|k8s|kubernetes)/.*\.(?:ya?ml|tpl)$"
)
_NAMES_A_DATABASE = re.compile(
    r"(?i)postg|sql|clickhouse|timescale|supabase|database|migrat|alembic|prisma|knex|drizzle|typeorm|flyway|goose"
    r"|schema|backfill|seed|backup|restore|cron|schedule|worker|replica|pool|time_?zone|volume|persisten"
    r"|(?<![a-z\d])(?:pg[a-z]*|db[a-z]*|dsn|tz|rds|lc|lang)(?![a-z])"
    r"|\b(?:insert\s+into|delete\s+from|update\s+\S+\s+set|truncate|(?:alter|drop)\s+(?:table|index|view))\b"
)
# These run the project's code, or one of its scripts, without naming a file.
_STARTS_THE_PROJECT = re.compile(
    r"(?m)(?:^|[\s\"'])(?:django-admin|flask|celery|[gu]\w+corn|uwsgi|python3? -m (?!pip|venv|build)|make "
    r"|(?:npm|pnpm|yarn|bun) (?:run |start))|^(?:CMD|ENTRYPOINT)\b|\b(?:command|entrypoint|args):"
)
_VARIABLE = re.compile(r"\b[A-Z][A-Z\d_]+\b(?=\"?\s*(?:[:?+]?=|:))|(?<=^ENV )\w+", re.MULTILINE)
_WORD = re.compile(r"[\w.-]+")
# Neither a comment nor a hash names anything.
_SAYS_NOTHING = re.compile(r"(?:^|\s)#.*|\b[\da-f]{32,}\b")
_SCRIPTS = re.compile(r"(?:^|/)(?:scripts?|bin|ci|\.\w+|docs?)/.*\.(?:py|[cm]?[jt]sx?)$|\.(?:ba)?sh$")
_IMPORTED = re.compile(r"""(?m)^\s*(?:from|import)\s+(\.+|\w+)|\b(?:from|import|require)\s*\(?\s*["']([^"']+)""")


def is_for_deployment(path: str) -> bool:
    return bool(_FILES.search(path)) and not is_program_or_sql(path)


def may_reach_a_database(file: FileChange, references: References) -> bool:
    programs = {
        path: text for path, text in references.texts.items() if is_program_or_sql(path) or path.endswith(".sh")
    }
    scripts = set(map(posixpath.basename, programs))

    def reaches(text: str) -> bool:
        is_named = _NAMES_A_DATABASE.search(text) or _STARTS_THE_PROJECT.search(text)
        return bool(is_named) or not scripts.isdisjoint(_WORD.findall(text))

    for text, changed in ((file.before, file.removed_lines), (file.after, file.added_lines)):
        lines = [_SAYS_NOTHING.sub("", line).rstrip() for line in text.split("\n")]
        edited = [number - 1 for number in changed if lines[number - 1]]
        if reaches(_with_their_blocks(lines, edited)):
            return True
        for name in set(_VARIABLE.findall("\n".join(lines[index] for index in edited))):
            word = re.compile(rf"\b{name}\b")
            uses = [index for index, line in enumerate(lines) if word.search(line)]
            if reaches(_with_their_blocks(lines, uses)) or any(
                name in each and word.search(each) for each in programs.values()
            ):
                return True
    return False


def is_a_script_apart(file: FileChange, references: References) -> bool:
    """A script that names no database, and that neither uses the project's code nor is used by it."""
    if not _SCRIPTS.search(file.path):
        return False
    scripts = {path: text for path, text in references.texts.items() if _SCRIPTS.search(path)}
    code = {path: text for path, text in references.texts.items() if is_program_or_sql(path) and path not in scripts}
    own_names = {part.partition(".")[0] for path in code for part in path.split("/")}
    linked, texts = {file.path}, [file.before, file.after]
    for text in texts:  # It grows by the scripts that this one uses.
        imported = {each for pair in _IMPORTED.findall(text) for each in pair if each}
        # A path that leads up, an alias and a member of the workspace may all be the project's code.
        if any(name.startswith(("..", "@/", "~", "#")) or posixpath.basename(name) in own_names for name in imported):
            return False
        words = set(_WORD.findall(text))
        if (
            _NAMES_A_DATABASE.search(text)
            or _STARTS_THE_PROJECT.search(text)
            or words & set(map(posixpath.basename, code))
        ):
            return False
        named = [path for path in scripts.keys() - linked if _names(text, path)]
        linked.update(named)
        texts += (scripts[path] for path in named)
    users = [
        *code.values(),
        *(text for path, text in scripts.items() if path not in linked and _NAMES_A_DATABASE.search(text)),
    ]
    return not any(_names(text, file.path) for text in users)


def _names(text: str, path: str) -> bool:
    name = posixpath.basename(path)
    stem = re.escape(name.partition(".")[0])
    return name in text or bool(re.search(rf"""/{stem}(?:\.\w+)?["']|\b(?:from|import) (?:[\w.]*\.)?{stem}\b""", text))


def _with_their_blocks(lines: Sequence[str], indexes: Iterable[int]) -> str:
    """A line means what the step, service or target around it says, and indentation shows those in every such file."""
    wanted: set[int] = set()
    for index in indexes:
        headings = list(_headings(lines, index))
        is_item = lines[index].lstrip().startswith("- ") and ": " in lines[index]
        start = index if is_item or not headings else headings[0]
        wanted.update(headings, _block(lines, start))
    return "\n".join(lines[index] for index in sorted(wanted))


def _headings(lines: Sequence[str], index: int) -> Iterator[int]:
    """The innermost first."""
    depth = _depth(lines[index])
    for above in reversed(range(index)):
        if lines[above] and _depth(lines[above]) < depth:
            depth = _depth(lines[above])
            yield above


def _block(lines: Sequence[str], start: int) -> range:
    ends = (at for at in range(start + 1, len(lines)) if lines[at] and _depth(lines[at]) <= _depth(lines[start]))
    return range(start, next(ends, len(lines)))


def _depth(line: str) -> int:
    """YAML lets a list stand as far left as its key."""
    return 2 * (len(line) - len(line.lstrip())) + line.lstrip().startswith("- ")
