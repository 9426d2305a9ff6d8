"""Finds the common wordings of limits on a patch's shape, so that they hold whatever a model makes of the task."""

import re
from collections.abc import Iterator

from harness.checks.shape import defines_function, exists, names_path
from harness.core.ledger import Ledger, LedgerEntry, Rule, RuleKind
from harness.core.text import listed
from harness.project.testing import belongs_to_tests
from harness.stages.context import RunContext
from harness.workspace.tree import Tree

_CHANGE = r"(?:change|modify|edit|touch|alter|update)"
_CHANGED = r"(?:changed?|modified|edited|touched|altered)"
_PATCH = r"(?:changes?|fix|patch|edits?)"
_DO_NOT = r"(?:do not|don['\u2019]t|must not|never|should not|shouldn['\u2019]t)"
_NAME = r"(?:`[^`\s]+`|[\w./*-]*[\w*/](?:\(\))?)"
_FILLER = r"(?:(?:the|files?|functions?|methods?|class|folder|directory|module|body of|code|in|inside|under|of)\s+)*"
_NOUN = r"(?:\s+(?:function|method|file|class|folder|directory))?"
_NAMES = rf"(?P<names>{_FILLER}{_NAME}{_NOUN}(?:(?:,? (?:and|or|in) |, ){_FILLER}{_NAME}{_NOUN})*)"


class _Wordings:
    def __init__(self, *patterns: str) -> None:
        self._patterns = patterns

    def finditer(self, line: str) -> Iterator[re.Match[str]]:
        # The full patterns are slow to compile, so first look for the words around the names.
        if any(all(re.search(words, line, re.IGNORECASE) for words in each.split(_NAMES)) for each in self._patterns):
            numbered = (each.replace("<names>", f"<names{number}>") for number, each in enumerate(self._patterns))
            yield from re.finditer("|".join(numbered), line, re.IGNORECASE)


_ONLY = _Wordings(
    rf"(?<!not )\b(?:only {_CHANGE}|{_CHANGE} only|{_CHANGE} nothing (?:but|except|outside))\s+{_NAMES}",
    rf"\b{_DO_NOT} {_CHANGE} (?:anything|any \w+|files|code) (?:else )?(?:outside|except|other than|but)\s+{_NAMES}",
    rf"\b(?:limit|restrict|confine|keep)\w* (?:(?:the|your|all) )?{_PATCH} (?:to|within)\s+{_NAMES}",
    rf"\b{_PATCH} (?:must|should) (?:be (?:limited|restricted|confined) to|stay (?:with)?in)\s+{_NAMES}",
    rf"\bonly {_NAMES} (?:may|should|can|is to) (?:be )?{_CHANGED}",
)
_UNTOUCHED = _Wordings(
    rf"\b{_DO_NOT} {_CHANGE}\s+{_NAMES}(?=\s*(?:[.;,!)]|$))",
    rf"\bleave {_NAMES} (?:alone|unchanged|untouched|as it is)",
)
_MUST_EXIST = _Wordings(
    rf"\b{_DO_NOT} (?:remove|delete|rename|drop)(?: or \w+)?\s+{_NAMES}(?=\s*(?:[.;,!)]|$))",
    rf"{_NAMES} must (?:still )?(?:exist|stay|remain)(?=\s*(?:[.;,!)]|$))",
)
_MUST_BE_ADDED = _Wordings(
    r"\b(?:add|create) an? (?:new )?(?:function|method|class) (?:named |called )?(?P<names>`\w+(?:\(\))?`)"
)
_NO_NEW_FILES = re.compile(
    rf"\bno new files\b|\b(?:{_DO_NOT} (?:add|create)|without (?:adding|creating)) (?:any )?(?:new )?files\b",
    re.IGNORECASE,
)
_NO_NEW_TESTS = re.compile(
    rf"\b(?:no (?:new|more|further) tests?|(?:{_DO_NOT} (?:add|write|create)(?: or \w+)?|{_DO_NOT} \w+ or (?:add|write)"
    r"|without (?:adding|writing)) (?:an? |any )?(?:new )?(?:unit )?tests?)(?: files?)?"
    # "Do not add tests that sleep" only limits them.
    r"(?=\s*(?:[.;,!)]|$|for (?:this|it)\b|(?:is|are) (?:needed|wanted)))"
    rf"|\b{_DO_NOT} {_CHANGE} (?:any|the) test(?:s| files| suite)(?=\s*(?:[.;,!)]|$))",
    re.IGNORECASE | re.MULTILINE,
)

_DESCRIPTIONS: dict[RuleKind, str] = {
    "only_files": "Only {} may change, besides tests",
    "only_functions": "Only {} may change, besides imports and tests",
    "untouched_files": "{} must not change",
    "no_new_files": "No file may be added",
    "must_exist": "{} must exist",
}


def rules_in(task: str, base: Tree) -> list[LedgerEntry]:
    prose = re.sub(r"```.*?```", "", task, flags=re.DOTALL)
    entries = [entry for line in prose.splitlines() for entry in _rules_in_line(line[:2000], base)]
    return list({entry.rule: entry for entry in entries}.values())


def may_add_tests(run: RunContext, ledger: Ledger) -> bool:
    """False where the task's words or the run's scope leave no place for one."""
    if "test" in ledger.kinds:
        return True
    rules = [entry.rule for entry in ledger.entries if entry.rule]
    closed = [name for rule in rules if rule.kind == "untouched_files" for name in rule.names]
    tests = [path for path in run.start.files if belongs_to_tests(path)]
    is_closed = bool(tests) and all(any(names_path(name, path) for name in closed) for path in tests)
    is_in_scope = any(
        belongs_to_tests(name) or any(names_path(name, path) for path in tests) or name in (".", "")
        for name in run.scope
    )
    return not (is_closed or (run.scope and not is_in_scope) or _NO_NEW_TESTS.search(run.task.text))


def _rules_in_line(line: str, base: Tree) -> Iterator[LedgerEntry]:
    def files(names: list[str]) -> list[str]:
        return [name for name in names if any(names_path(name, path) for path in base.files)]

    for match in _ONLY.finditer(line):
        names = _names(match)
        yield from _entry("only_files", files(names), match)
        yield from _entry("only_functions", [n for n in names if not files([n]) and defines_function(n, base)], match)
    for match in _UNTOUCHED.finditer(line):
        # "Do not change `total` in report.py" is about less than the file.
        if len(files(names := _names(match))) == len(names):
            yield from _entry("untouched_files", names, match)
    for match in _MUST_EXIST.finditer(line):
        yield from _entry("must_exist", [name for name in _names(match) if exists(name, base)], match)
    for match in _MUST_BE_ADDED.finditer(line):
        yield from _entry("must_exist", _names(match), match)
    if found := _NO_NEW_FILES.search(line):
        yield LedgerEntry(text=_DESCRIPTIONS["no_new_files"], quote=found[0], rule=Rule(kind="no_new_files"))


def _names(match: re.Match[str]) -> list[str]:
    """The words that are written like code, or called a function. Plain words are too easily something else."""
    text = next(group for group in match.groupdict().values() if group)
    words = re.findall(
        r"`[^`]+`|(?<=function )\w+|(?<=method )\w+|\w+(?= function| method)|[\w*-]*[_./(][\w./*()-]*", text
    )
    return [name for word in words if (name := word.strip("`").removesuffix("()")) not in ("the", "in", "of", "and")]


def _entry(kind: RuleKind, names: list[str], match: re.Match[str]) -> Iterator[LedgerEntry]:
    if names:
        text = _DESCRIPTIONS[kind].format(listed(names))
        yield LedgerEntry(text=text, quote=match[0].strip(), rule=Rule(kind=kind, names=tuple(names)))
