"""Short strings that match a regular expression or a LIKE pattern. Libraries for this make long, unreadable ones."""

import functools
import re
import string
import warnings
from random import Random
from re import _parser  # type: ignore[attr-defined]
from typing import Any

_ALPHABET = string.ascii_lowercase + string.digits + string.ascii_uppercase + "_-.@+/: "
_POSIX_CLASSES = {
    "alpha": "a-zA-Z", "digit": "0-9", "alnum": "a-zA-Z0-9", "upper": "A-Z", "lower": "a-z", "space": r"\s",
    "blank": " ", "xdigit": "0-9a-fA-F", "punct": "!-/", "word": r"\w", "print": " -~", "graph": "!-~",
}  # fmt: skip
_CATEGORIES = {"DIGIT": r"\d", "NOT_DIGIT": r"\D", "SPACE": r"\s", "NOT_SPACE": r"\S", "WORD": r"\w", "NOT_WORD": r"\W"}
_LONGEST_REPEAT = 300


@functools.lru_cache(1024)
def matching_strings(pattern: str, count: int) -> tuple[str, ...]:
    """Examples for the text read as each kind of pattern that it could be. The server judges them afterwards."""
    readings = []
    if "%" in pattern or "_" in pattern:
        readings.append(
            re.sub(r"(?s)\\?.", lambda part: {"%": ".*", "_": "."}.get(part[0], re.escape(part[0][-1])), pattern)
        )
    if re.search(r"[\^$\[\\|*+]", pattern):
        readings.append(re.sub(r"\[:(\w+):\]", lambda match: _POSIX_CLASSES.get(match[1], "a"), pattern))
    found = []
    for reading in readings:
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = _parser.parse(re.sub(r"\\[mMyY]", "", reading))
        except (re.error, OverflowError):
            continue
        found += [_spell(tree, Random(index), index) for index in range(count)]
    return tuple(dict.fromkeys(found))


def _spell(tree: Any, random: Random, variety: int) -> str:
    return "".join(_spell_node(str(operator), argument, random, variety) for operator, argument in tree)


def _spell_node(operator: str, argument: Any, random: Random, variety: int) -> str:
    match operator:
        case "LITERAL":
            return chr(argument)
        case "ANY" | "NOT_LITERAL" | "IN":
            allowed = _allowed(operator, argument)
            return random.choice(allowed[: 2 + variety * 3]) if allowed else ""
        case "BRANCH":
            return _spell(random.choice(argument[1]), random, variety)
        case "SUBPATTERN":
            return _spell(argument[3], random, variety)
        case "MAX_REPEAT" | "MIN_REPEAT":
            least, most, item = argument
            times = min(random.randint(least, least + min(variety, 1 + variety // 3)), most, _LONGEST_REPEAT)
            return "".join(_spell(item, random, variety) for _ in range(times))
    return ""


def _allowed(operator: str, argument: Any) -> str:
    if operator != "IN":
        return _ALPHABET.replace(chr(argument), "") if operator == "NOT_LITERAL" else _ALPHABET
    members = ""
    for kind, value in argument:
        if str(kind) == "LITERAL":
            members += chr(value)
        elif str(kind) == "RANGE":
            members += "".join(map(chr, range(value[0], min(value[1], value[0] + 94) + 1)))
        elif str(kind) == "CATEGORY":
            members += "".join(re.findall(_CATEGORIES[str(value).removeprefix("CATEGORY_")], _ALPHABET))
    return "".join(char for char in _ALPHABET if char not in members) if str(argument[0][0]) == "NEGATE" else members
