"""Repairs an undefined name without a model, where exactly one repair is possible."""

import ast
import builtins
import difflib
import re
import sys

from harness.languages.python.definitions import DefinitionNode, definitions, line_range, parse
from harness.languages.python.ruff import UNDEFINED_NAME, RuffMessage, diagnose
from harness.languages.records import Repair
from harness.workspace.tree import Tree

_ABOUT_UNDEFINED_NAME = re.compile(
    r"NameError|undefined (?:name|variable)|is not defined|is undefined|F821", re.IGNORECASE
)
_SIMILARITY = 0.8
# Where a name lives that is usually imported by itself.
_STANDARD_NAMES = {
    "collections": "Counter OrderedDict defaultdict deque namedtuple",
    "contextlib": "contextmanager suppress",
    "dataclasses": "dataclass",
    "datetime": "UTC date datetime timedelta timezone",
    "decimal": "Decimal",
    "enum": "Enum",
    "functools": "lru_cache partial reduce wraps",
    "pathlib": "Path",
    "typing": "Any Dict List Literal NamedTuple Optional Protocol Tuple TypeVar Union",
    "uuid": "UUID uuid4",
}


def possible_repairs(task: str, base: Tree) -> list[Repair]:
    """Every way to repair the one undefined name that the task is about. Empty if it is about anything else."""
    if not _ABOUT_UNDEFINED_NAME.search(task):
        return []
    contents = base.read_many(path for path in base.files if path.endswith(".py"))
    sources = {path: content.decode() for path, content in contents.items() if _is_utf8(content)}
    found = [item for item in diagnose(sources) if item.code == UNDEFINED_NAME]
    uses = [item for item in found if re.search(rf"\b{_name(item)}\b", task)]
    if not uses and not re.search(r"name ['\"`]\w+", task):
        uses = [item for item in found if item.filename.rpartition("/")[2] in task] or found
    if len({(item.filename, _name(item)) for item in uses}) != 1:
        return []
    path, name = uses[0].filename, _name(uses[0])
    source = sources[path]
    module = parse(source.removeprefix("\ufeff"))
    in_scope = set.intersection(*(_names_in_scope(module, use.location.row) for use in uses))
    edits = {
        f"Replace `{name}` with `{other}` in {path}": _renamed(source, uses, other) for other in _alike(name, in_scope)
    }
    edits |= {f"Add `{line}` to {path}": _with_import(source, module, line) for line in _imports(name, module)}
    return [Repair(description, base.with_content(path, text.encode())) for description, text in edits.items()]


def _is_utf8(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() == content


def _name(item: RuffMessage) -> str:
    return item.message.split("`")[1]


def _alike(name: str, candidates: set[str]) -> list[str]:
    swapped = {
        other for other in candidates if sorted(other) == sorted(name) and sum(map(str.__ne__, other, name)) == 2
    }
    return sorted({*difflib.get_close_matches(name, candidates, n=6, cutoff=_SIMILARITY), *swapped})


def _names_in_scope(module: ast.Module, line: int) -> set[str]:
    around = [node for _, node in definitions(module) if node.lineno <= line <= (node.end_lineno or 0)]
    scopes = [module, *(node for node in around if not isinstance(node, ast.ClassDef) or node is around[-1])]
    names = set(dir(builtins))
    pending: list[ast.AST] = [child for scope in scopes for child in ast.iter_child_nodes(scope)]
    while pending:
        match node := pending.pop():
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                names.add(name)
            case ast.alias():
                names.add(node.asname or node.name.partition(".")[0])
        if isinstance(node, DefinitionNode):
            names.add(node.name)
        else:
            pending += ast.iter_child_nodes(node)
    return names


def _imports(name: str, module: ast.Module) -> list[str]:
    """The standard imports that give the name every attribute that the file takes from it."""
    used = {n.attr for n in ast.walk(module) if isinstance(n, ast.Attribute) and ast.unparse(n.value) == name}
    lines = [f"from {home} import {name}" for home, names in _STANDARD_NAMES.items() if name in names.split()]
    if name == "datetime" and used & {"datetime", "timedelta", "timezone", "UTC"}:
        return ["import datetime"]
    return lines or ([f"import {name}"] if name in sys.stdlib_module_names and used else [])


def _renamed(source: str, uses: list[RuffMessage], new: str) -> str:
    mark = "\ufeff" if source.startswith("\ufeff") else ""
    lines = source.removeprefix(mark).split("\n")
    for use in sorted(uses, key=lambda use: -use.location.column):
        row, column = use.location.row - 1, use.location.column - 1
        lines[row] = lines[row][:column] + new + lines[row][column + len(_name(use)) :]
    return mark + "\n".join(lines)


def _with_import(source: str, module: ast.Module, statement: str) -> str:
    """Put the import before the first one, or else after the file's heading."""
    mark = "\ufeff" if source.startswith("\ufeff") else ""
    lines = source.removeprefix(mark).split("\n")
    body = module.body[1:] if ast.get_docstring(module) is not None else module.body
    first = next(node for node in body if not (isinstance(node, ast.ImportFrom) and node.module == "__future__"))
    row = line_range(first).start - 1
    blank_lines = 0 if isinstance(first, ast.Import | ast.ImportFrom) else 2 if isinstance(first, DefinitionNode) else 1
    end = "\r" if "\r\n" in source else ""
    return mark + "\n".join([*lines[:row], statement + end, *[end] * blank_lines, *lines[row:]])
