"""Cuts the change to a Python file into pieces, and says what a test must run for each to count as run."""

import ast
import functools
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from harness.languages.cutting import (
    CHECKS_INPUT,
    IMPORTED_FOR_EFFECT,
    ONLY_IMPORTS,
    RUNS_ON_IMPORT,
    UNUSED,
    Condition,
    Cutter,
    read_by,
)
from harness.languages.fallback import other_file
from harness.languages.piece import Code, Piece, UnexaminedReason
from harness.languages.python.bindings import Binding, bindings, outline
from harness.languages.python.conditions import conditions_in
from harness.languages.python.definitions import Function, last_name, reads_variable, statements, try_parse
from harness.languages.python.headings import only_enters_its_decorators, unseen_in_heading
from harness.languages.python.literals import sql_literals
from harness.languages.python.querysets import model_of, only_adds_methods, only_defines
from harness.languages.python.references import is_module, readers
from harness.languages.python.users import users_of
from harness.languages.python.wording import WordingRemover, as_an_option
from harness.languages.records import SqlLiteral
from harness.languages.references import References
from harness.sql.parse import parse_any
from harness.workspace.change import FileChange

_MOST_USERS = 12
_ABOUT_THE_MODULE = ("__all__", "__version__", "__author__", "__doc__")
# Django, SQLAlchemy and their relatives.
_DECLARES_KEYS = re.compile(r"\.(?:__table_args__|Meta\.(?:constraints|indexes|unique_together|index_together))$")
_READS_TYPES = re.compile(r"(?m)^\s*(?:from|import) (?:fastapi|pydantic|typer|ninja|litestar|strawberry|sqlmodel)\b")
_USES_DJANGO = re.compile(r"(?m)^\s*(?:from|import) (?:django|rest_framework)\b")
_VIEW = re.compile(r"(?:View|ViewSet|Admin)$")
_DECLARES_A_COLUMN = re.compile(r"\b(?:models\.\w*(?:Field|ForeignKey)|Column|mapped_column)\(|\bMapped\[")


def pieces_of(file: FileChange, references: References, *, is_migration: bool) -> list[Piece]:
    old, new = try_parse(file.before), try_parse(file.after)
    if not (old and new):
        reason = UnexaminedReason("Our Python cannot parse it.", "Run Querywright on a Python as new as the project's.")
        return [replace(other_file(file), blind_spot=reason)]
    old_sql, new_sql = sql_literals(file.before), sql_literals(file.after)
    if not is_migration:
        texts = list(old_sql.values()), list(new_sql.values())
        cutter = _Cutter(file, references, bindings(old), bindings(new), *texts, old, new, old_sql | new_sql)
        return list(cutter.pieces())
    before, after = (outline(module.body) if module.body else "" for module in (old, new))
    whole = Piece(file.path, "", "migration", before, after)
    return [replace(whole, sql_before=list(old_sql.values()), sql_after=list(new_sql.values()))]


@dataclass
class _Cutter(Cutter[Binding]):
    old_module: ast.Module
    new_module: ast.Module
    literals: dict[ast.expr, SqlLiteral]
    """Those of both sides."""

    def orders(self) -> tuple[list[str], list[str]]:
        ordered = {*_ordered(self.old), *_ordered(self.new)}
        return [name for name in self.old if name in ordered], [name for name in self.new if name in ordered]

    def only_sql_changed(self, old: Binding, new: Binding) -> bool:
        return outline(old.nodes) != outline(new.nodes) and self._without_sql(old) == self._without_sql(new)

    def conditions(self, part: Binding) -> Iterator[Condition]:
        return conditions_in(part.nodes if part.kind == "function" else ())

    def only_wording_changed(self, old: Binding, new: Binding) -> bool:
        conditions = [[part for part in each.parts if isinstance(part, str)] for each in (old, new)]
        before, after = ([as_an_option(node) if new.owner else node for node in each.nodes] for each in (old, new))
        return conditions[0] == conditions[1] and self._is_reworded(before, after)

    def _is_reworded(self, old: list[ast.stmt], new: list[ast.stmt]) -> bool:
        reads_types = any(_READS_TYPES.search(text) for text in (self.file.before, self.file.after))
        with suppress(RecursionError):
            before, after = (WordingRemover(nodes, reads_types=reads_types) for nodes in (old, new))
            return before.rest == after.rest and not self.is_known_elsewhere(before.prose, after.prose)
        return False

    def _only_reworded(self, old: Binding, new: Binding) -> set[range]:
        """The lines of the new statements that only log, or that reword an old one."""
        before, after = (
            {node: lines for each in side.nodes for node, lines in statements(each) if not hasattr(node, "body")}
            for side in (old, new)
        )
        kept = set(map(outline, before)) & set(map(outline, after))
        gone, come = ([node for node in side if outline(node) not in kept] for side in (before, after))
        # An edit to the block around one has to be reached by the block's own heading.
        return {
            after[node]
            for node in come
            if self._is_reworded([], [node])
            or any(self._is_reworded([each], [node]) for each in gone if each.col_offset == node.col_offset)
        }

    def examinable(self, piece: Piece, binding: Binding, old: Binding | None, new: Binding | None) -> Piece:
        outermost = piece.name.partition(".")[0]
        roots = [side.get(outermost) for side in (self.old, self.new)]
        if _USES_DJANGO.search(self.file.after) and all(root and _is_a_view(root.nodes[-1]) for root in roots):
            piece = replace(piece, view=outermost)
        if binding.kind == "function":
            return self._function(replace(piece, kind="function"), binding, old, new)
        if binding.kind == "import" and not (old and new):
            return self._import(piece)
        if piece.name in _ABOUT_THE_MODULE:
            return replace(piece, unrelated="It only describes the module.")
        if binding.owner and any(_declares_a_column(each, binding.owner) for each in (old, new) if each):
            return replace(piece, kind="column")
        if all(map(self._only_declares_a_type, (old, new))) or self._is_for_a_type_checker(outermost, roots):
            return replace(piece, unrelated="It only tells a type checker of an attribute.")
        if new and not old and (not self.file.before or self._is_in_new_class(piece, binding)):
            # Whatever uses it has changed as well.
            defined = [Code(piece.path, lines) for lines in new.lines]
            return replace(piece, must_run=defined, only_defines=all(map(only_defines, new.nodes)))
        if new and not old and only_adds_methods(new, self.old, self.new):
            return replace(piece, inert="It only gives the model's manager new methods, which are accounted for apart.")
        if _DECLARES_KEYS.search(piece.name):
            words = [Counter(re.findall(r"\w+", code)) for code in (piece.before, piece.after)]
            return replace(piece, kind="column", keys_on=frozenset((words[0] - words[1]) + (words[1] - words[0])))
        if (
            piece.name.endswith(".Meta")
            and not (old and new)
            and not any(getattr(n, "bases", 1) for n in binding.nodes)
        ):
            return replace(piece, unrelated="It only holds a model's options, which are accounted for apart.")
        if not new and self._is_unused(piece, binding):
            return replace(piece, unrelated=UNUSED)
        if binding.kind == "value":
            piece = replace(piece, users=users_of(piece.path, piece.name, self.new, self.references))
        if binding.kind in ("statement", "class"):
            return replace(piece, blind_spot=RUNS_ON_IMPORT)
        piece = self._value(replace(piece, model=model_of(old, new, self.references)), binding)
        return replace(piece, blind_spot=CHECKS_INPUT) if old and new and _declares_a_field(old, new) else piece

    def _function(self, piece: Piece, binding: Binding, old: Binding | None, new: Binding | None) -> Piece:
        old_body, new_body = self._body(old), self._body(new)
        if self._imports_for_effect(old) != self._imports_for_effect(new):
            piece = replace(piece, blind_spot=IMPORTED_FOR_EFFECT)
        if not new:
            if self._is_unused(piece, binding):
                return replace(piece, unrelated=UNUSED)
            return replace(piece, must_run_on_base=old_body[:1] or [Code(piece.path, piece.old_lines[0])])
        if old and only_enters_its_decorators(old.nodes, new.nodes):
            return replace(piece, must_run=new_body[:1])  # The other lines are only indented.
        blind_spot = piece.blind_spot or (unseen_in_heading(old.nodes[-1], new.nodes[-1]) if old else None)
        piece = self.with_changed_statements(replace(piece, blind_spot=blind_spot), old_body, new_body)
        reworded = self._only_reworded(old, new) if old else set()
        first, *changed = piece.must_run
        if old and (lost := self._lost_handlers(old, new)):
            piece = replace(piece, must_run_on_base=list(dict.fromkeys([*piece.must_run_on_base, *lost])))
        return replace(piece, must_run=[first, *(code for code in changed if code.lines not in reworded)])

    def _lost_handlers(self, old: Binding, new: Binding) -> list[Code]:
        """Running what stands in their place does not show what now becomes of the error."""
        before, after = (
            [each for node in side.nodes for each in ast.walk(node) if isinstance(each, ast.ExceptHandler)]
            for side in (old, new)
        )
        lost = [each for each in before if outline(each.type) not in {outline(kept.type) for kept in after}]
        headings = (range(each.lineno, each.lineno + 1) for each in lost if len(after) < len(before))
        return [Code(self.file.path, lines, getattr(old.nodes[0], "name", "")) for lines in headings]

    def _body(self, binding: Binding | None) -> list[Code]:
        functions = [node for node in (binding.nodes if binding else ()) if isinstance(node, Function)]
        found = [Code(self.file.path, lines, node.name) for node in functions for _, lines in statements(node)]
        for node in functions:
            handlers = (each for each in ast.walk(node) if isinstance(each, ast.ExceptHandler))
            found += [Code(self.file.path, range(each.lineno, each.lineno + 1), node.name) for each in handlers]
        return sorted(found, key=lambda code: code.lines.start)

    def _import(self, piece: Piece) -> Piece:
        """For an import that is only added or only removed."""
        name, module = piece.name.rpartition(".")[2], self.new_module if piece.after else self.old_module
        if name == "*" or self._is_for_effect(piece.name, module):
            return replace(piece, blind_spot=IMPORTED_FOR_EFFECT)
        return replace(piece, unrelated=ONLY_IMPORTS)

    def _imports_for_effect(self, binding: Binding | None) -> set[str]:
        functions = binding.nodes if binding else []
        aliases = ((each, node) for node in functions for each in ast.walk(node) if isinstance(each, ast.alias))
        return {each.name for each, node in aliases if self._is_for_effect(each.asname or each.name, node)}

    def _is_for_effect(self, name: str, scope: ast.AST) -> bool:
        """One of the repository's modules that is imported and never used, as one that connects signals is."""
        return not reads_variable(scope, name.partition(".")[0]) and is_module(self.references, name.rpartition(".")[2])

    def _value(self, piece: Piece, binding: Binding) -> Piece:
        # A base class may read an attribute in ways that we cannot see, so only its own file's uses count.
        is_local = binding.kind == "import" or bool(
            binding.owner and (binding.owner.bases or binding.owner.name == "Meta")
        )
        found = readers(self.references, piece.name.rpartition(".")[2], piece.path if is_local else None)
        piece = read_by(piece, found)
        if binding.owner and not found:
            # Replaying the code that uses a form or a schema may show what its field does. Showing nothing says little,
            # since replay sends no other input.
            return replace(piece, must_run=readers(self.references, piece.name.partition(".")[0], most=_MOST_USERS))
        return piece

    def _only_declares_a_type(self, binding: Binding | None) -> bool:
        """A dataclass, pydantic and others make a field of an annotation. Django's models do not."""
        if not binding:
            return True
        if not (owner := binding.owner) or owner.decorator_list or owner.keywords:
            return False
        is_plain = [ast.unparse(base) for base in owner.bases] in (["models.Model"], ["Protocol"])
        return is_plain and all(isinstance(node, ast.AnnAssign) and not node.value for node in binding.nodes)

    def _is_for_a_type_checker(self, name: str, sides: list[Binding | None]) -> bool:
        """A `TypedDict` makes plain dictionaries, unless a library checks values against it."""
        nodes = [node for side in sides if side for node in side.nodes]
        if not all(isinstance(each, ast.ClassDef) and "TypedDict" in map(last_name, each.bases) for each in nodes):
            return False
        naming = (text for text in self.references.texts.values() if name in text)
        return not any(map(_READS_TYPES.search, [self.file.before, *naming]))

    def _is_in_new_class(self, piece: Piece, binding: Binding) -> bool:
        """A class within an old one, such as a model's `Meta`, changes the old one."""
        outermost = piece.name.partition(".")[0]
        return (binding.kind == "class" or binding.owner is not None) and outermost not in self.old

    def _is_unused(self, piece: Piece, binding: Binding) -> bool:
        """A decorator, a base class or a framework may reach what no code names, unless its whole class has gone."""
        outermost = piece.name.partition(".")[0]
        root = self.old.get(outermost)
        # A setting is a constant that its own file does not read.
        is_setting = outermost.isupper() and not reads_variable(self.old_module, outermost)
        if not root or root.kind == "statement" or is_setting:
            return False
        if any(getattr(node, "decorator_list", None) for node in root.nodes):
            return False
        is_plain_member = (
            binding.owner and not binding.owner.bases and binding.kind == "function" and "__" not in piece.name
        )
        return not self.references.mentions(piece.name.rpartition(".")[2] if is_plain_member else outermost)

    def _without_sql(self, binding: Binding) -> str:
        return outline(binding.nodes, self._whole_statements)

    @functools.cached_property
    def _whole_statements(self) -> set[ast.AST]:
        texts = self.literals.items()
        return {node for node, text in texts if text.whole and parse_any(text.text).is_query}


def _ordered(found: Mapping[str, Binding]) -> Iterator[str]:
    """The names whose place can matter, such as routes and a record's fields."""
    for name, binding in found.items():
        is_decorated = any(getattr(node, "decorator_list", None) for node in binding.nodes)
        if binding.kind in ("value", "statement") or (is_decorated and not binding.owner):
            yield name


def _is_a_view(node: ast.stmt) -> bool:
    if isinstance(node, ast.ClassDef):
        return any(map(_VIEW.search, [node.name, *map(last_name, node.bases)]))
    return isinstance(node, Function) and [each.arg for each in node.args.args[:1]] == ["request"]


def _declares_a_field(old: Binding, new: Binding) -> bool:
    """Of a form, a serializer or the like. Code that reads its value has only met input that passed it."""
    if not (new.owner and new.owner.bases):
        return False
    types = [[outline(getattr(node, "annotation", None)) for node in each.nodes] for each in (old, new)]
    is_validated = re.search(r"BaseModel|Schema|SQLModel", " ".join(map(ast.unparse, new.owner.bases)))
    values = (getattr(node, "value", None) for each in (old, new) for node in each.nodes)
    is_a_field = any(isinstance(each, ast.Call) and last_name(each.func).endswith("Field") for each in values)
    return is_a_field or bool(is_validated and types[0] != types[1])


def _declares_a_column(binding: Binding, owner: ast.ClassDef) -> bool:
    is_table = any(keyword.arg == "table" for keyword in owner.keywords)  # SQLModel
    return binding.kind == "value" and (
        is_table or any(_DECLARES_A_COLUMN.search(ast.unparse(n)) for n in binding.nodes)
    )
