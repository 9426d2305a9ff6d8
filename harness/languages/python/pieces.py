"""Cuts the change to a Python file into pieces, and says what a test must run for each to count as run."""

import ast
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from harness.languages.fallback import other_file
from harness.languages.piece import Code, Piece, UnexaminedReason
from harness.languages.python.bindings import Binding, bindings, outline
from harness.languages.python.definitions import Function, reads_variable, statements, try_parse
from harness.languages.python.headings import SHOW_ITS_EFFECT, only_enters_its_decorators, unseen_in_heading
from harness.languages.python.literals import sql_literals
from harness.languages.python.references import is_module, readers
from harness.languages.records import SqlLiteral
from harness.languages.references import References
from harness.languages.sql_files import sql_code
from harness.sql.parse import parse_any
from harness.workspace.change import FileChange

_ABOUT_THE_MODULE = ("__all__", "__version__", "__author__", "__doc__")
# Django, SQLAlchemy and their relatives.
_DECLARES_A_COLUMN = re.compile(r"\b(?:models\.\w*(?:Field|ForeignKey)|Column|mapped_column)\(|\bMapped\[")
_IMPORTED_FOR_EFFECT = UnexaminedReason(
    "A module is imported, or no longer is, for what importing it does, which no check follows.", SHOW_ITS_EFFECT
)


def pieces_of(file: FileChange, references: References, *, is_migration: bool) -> list[Piece]:
    old, new = try_parse(file.before), try_parse(file.after)
    if not (old and new):
        reason = UnexaminedReason("Our Python cannot parse it.", "Run Querywright on a Python as new as the project's.")
        return [replace(other_file(file), blind_spot=reason)]
    old_sql, new_sql = sql_literals(file.before), sql_literals(file.after)
    if not is_migration:
        return list(_Cutter(file, references, old, new, old_sql, new_sql).pieces())
    before, after = (outline(module.body) if module.body else "" for module in (old, new))
    whole = Piece(file.path, "", "migration", before, after)
    return [replace(whole, sql_before=list(old_sql.values()), sql_after=list(new_sql.values()))]


@dataclass
class _Cutter:
    file: FileChange
    references: References
    """The repository's code, as patched."""
    old_module: ast.Module
    new_module: ast.Module
    old_sql: dict[ast.expr, SqlLiteral]
    new_sql: dict[ast.expr, SqlLiteral]

    def pieces(self) -> Iterator[Piece]:
        before, after = self._old, bindings(self.new_module)
        for name in {**after, **before}:
            old, new = before.get(name), after.get(name)
            if (binding := new or old) and not (old and new and old.code == new.code):
                yield self._examinable(self._piece(name, old, new), binding, old, new)
        ordered = {*_ordered(before), *_ordered(after)} & before.keys() & after.keys()
        orders = [" ".join(name for name in side if name in ordered) for side in (before, after)]
        if orders[0] != orders[1]:
            doubt = UnexaminedReason("Definitions whose order may matter have changed places.", SHOW_ITS_EFFECT)
            yield Piece(self.file.path, "<order>", "value", orders[0], orders[1], blind_spot=doubt)

    @functools.cached_property
    def _old(self) -> dict[str, Binding]:
        return bindings(self.old_module)

    def _piece(self, name: str, old: Binding | None, new: Binding | None) -> Piece:
        lines = new.lines if new else []
        added = self.file.added_lines
        first = next((line for span in lines for line in span if line in added), lines[0].start if lines else None)
        before, after = (binding.code if binding else "" for binding in (old, new))
        piece = Piece(self.file.path, name, "value", before, after, lines, old.lines if old else [], first)
        return replace(
            piece,
            sql_before=[text for text in self.old_sql.values() if piece.holds(piece.path, text.line, on_base=True)],
            sql_after=[text for text in self.new_sql.values() if piece.holds(piece.path, text.line)],
        )

    def _examinable(self, piece: Piece, binding: Binding, old: Binding | None, new: Binding | None) -> Piece:
        if old and new and outline(old.nodes) != outline(new.nodes):
            piece = replace(piece, only_sql=self._without_sql(old) == self._without_sql(new))
        texts = [[sql_code(each.text) for each in side] for side in (piece.sql_before, piece.sql_after)]
        if piece.only_sql and texts[0] == texts[1]:
            return replace(piece, unrelated="Only the comments or the layout of its SQL changed.")
        if binding.kind == "function":
            return self._function(replace(piece, kind="function"), binding, old, new)
        if binding.kind == "import" and not (old and new):
            return self._import(piece)
        if piece.name in _ABOUT_THE_MODULE:
            return replace(piece, unrelated="It only describes the module.")
        if binding.owner and any(_declares_a_column(each, binding.owner) for each in (old, new) if each):
            return replace(piece, kind="column")
        if new and not old and (not self.file.before or self._is_in_new_class(piece, binding)):
            # Whatever uses it has changed as well.
            return replace(piece, must_run=[Code(piece.path, lines) for lines in new.lines])
        if not new and self._is_unused(piece, binding):
            return replace(piece, unrelated="It is removed, and no code names it.")
        if binding.kind in ("statement", "class"):
            reason = "It takes effect when the file is imported, so running it does not show what it changes."
            return replace(piece, blind_spot=UnexaminedReason(reason, SHOW_ITS_EFFECT))
        return self._value(piece, binding)

    def _function(self, piece: Piece, binding: Binding, old: Binding | None, new: Binding | None) -> Piece:
        old_body, new_body = self._body(old), self._body(new)
        if self._imports_for_effect(old) != self._imports_for_effect(new):
            piece = replace(piece, blind_spot=_IMPORTED_FOR_EFFECT)
        if not new:
            if self._is_unused(piece, binding):
                return replace(piece, unrelated="It is removed, and no code names it.")
            return replace(piece, must_run_on_base=old_body[:1] or [Code(piece.path, piece.old_lines[0])])
        if old and only_enters_its_decorators(old.nodes, new.nodes):
            return replace(piece, must_run=new_body[:1])  # The other lines are only indented.
        changed = [code for code in new_body if not old or self._is_edited(code.lines)]
        # The first statement stands for the call. A function without any can only be defined.
        must_run = list(dict.fromkeys([*new_body[:1], *changed])) or [Code(piece.path, piece.lines[0])]
        removed = list(self._removed(old_body, new_body))
        blind_spot = piece.blind_spot or (unseen_in_heading(old.nodes[-1], new.nodes[-1]) if old else None)
        return replace(piece, must_run=must_run, must_run_on_base=removed, blind_spot=blind_spot)

    def _body(self, binding: Binding | None) -> list[Code]:
        functions = [node for node in (binding.nodes if binding else ()) if isinstance(node, Function)]
        found = [Code(self.file.path, lines, node.name) for node in functions for _, lines in statements(node)]
        for node in functions:
            handlers = (each for each in ast.walk(node) if isinstance(each, ast.ExceptHandler))
            found += [Code(self.file.path, range(each.lineno, each.lineno + 1), node.name) for each in handlers]
        return sorted(found, key=lambda code: code.lines.start)

    def _is_edited(self, lines: range) -> bool:
        """Also where a line was only taken out of its middle."""
        return any(come.start < lines.stop and come.stop > lines.start for _, come in self.file.edits)

    def _removed(self, old_body: Sequence[Code], new_body: Sequence[Code]) -> Iterator[Code]:
        """The statements that nothing replaces. Where something does, running that shows that the place is reached."""
        for gone, come in self.file.edits:
            if not any(set(code.lines).intersection(come) for code in new_body):
                yield from (code for code in old_body if code.lines.start in gone)

    def _import(self, piece: Piece) -> Piece:
        """For an import that is only added or only removed."""
        name, module = piece.name.rpartition(".")[2], self.new_module if piece.after else self.old_module
        if name == "*" or self._is_for_effect(piece.name, module):
            return replace(piece, blind_spot=_IMPORTED_FOR_EFFECT)
        return replace(piece, unrelated="It only imports a name. The code that uses the name is accounted for apart.")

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
        reading = readers(self.references, piece.name.rpartition(".")[2], piece.path if is_local else None)
        if not reading:
            reason = "No function of the repository reads it, and what a framework makes of it was not seen."
            return replace(piece, blind_spot=UnexaminedReason(reason, SHOW_ITS_EFFECT))
        return replace(piece, must_run=reading)

    def _is_in_new_class(self, piece: Piece, binding: Binding) -> bool:
        """A class within an old one, such as a model's `Meta`, changes the old one."""
        outermost = piece.name.partition(".")[0]
        return (binding.kind == "class" or binding.owner is not None) and outermost not in self._old

    def _is_unused(self, piece: Piece, binding: Binding) -> bool:
        """A decorator, a base class or a framework may reach what no code names, unless its whole class has gone."""
        outermost = piece.name.partition(".")[0]
        root = self._old.get(outermost)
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
        texts = (self.old_sql | self.new_sql).items()
        return {node for node, text in texts if text.whole and parse_any(text.text).is_query}


def _ordered(found: dict[str, Binding]) -> Iterator[str]:
    """The names whose place can matter, such as routes and a record's fields."""
    for name, binding in found.items():
        is_decorated = any(getattr(node, "decorator_list", None) for node in binding.nodes)
        if binding.kind in ("value", "statement") or (is_decorated and not binding.owner):
            yield name


def _declares_a_column(binding: Binding, owner: ast.ClassDef) -> bool:
    is_table = any(keyword.arg == "table" for keyword in owner.keywords)  # SQLModel
    return binding.kind == "value" and (
        is_table or any(_DECLARES_A_COLUMN.search(ast.unparse(n)) for n in binding.nodes)
    )
