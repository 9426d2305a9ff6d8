"""Cuts the change to a file into pieces, and says what a test must run for each to count as run."""

import functools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tree_sitter import Node

from harness.languages.cutting import (
    CHECKS_INPUT,
    IMPORTED_FOR_EFFECT,
    ONLY_IMPORTS,
    RUNS_ON_IMPORT,
    SHOW_ITS_EFFECT,
    UNUSED,
    Condition,
    Cutter,
    read_by,
)
from harness.languages.fallback import other_file
from harness.languages.javascript.apart import may_send_statements
from harness.languages.javascript.bindings import JsBinding, JsBindings, bound_names
from harness.languages.javascript.conditions import conditions_in
from harness.languages.javascript.definitions import EXPORTS, statements
from harness.languages.javascript.literals import sql_literals
from harness.languages.javascript.outline import outline
from harness.languages.javascript.readers import changed_keys, readers
from harness.languages.javascript.syntax import ancestors, children, descendants, field, parse, string_parts, text_of
from harness.languages.javascript.wording import Wording, only_logs
from harness.languages.piece import Code, Piece, UnexaminedReason, digest
from harness.languages.records import MODULE_LEVEL, SqlLiteral
from harness.languages.references import References
from harness.sql.parse import parse_any
from harness.workspace.change import FileChange

# As in `integer("owner_id")` and `@Column({ name: "owner_id" })`.
_SPELLED_NAME = re.compile(r"""(?:^\w+\s*[:=]\s*[\w.]+\(|\bname:)\s*["'](\w+)["']""")
# As zod, valibot, yup, Joi and TypeBox build one.
_VALIDATOR = re.compile(r"(?<![\w.])(?:z|v|yup|Joi|Type)\s*\.\s*(?:[Oo]bject|[Ss]tring|[Nn]umber|[Aa]rray|enum|pipe)\(")
_ERASED = "Only comments, layout or types changed."
_UNREADABLE = UnexaminedReason("It is minified, or has syntax that our parser does not know.", "Check it by hand.")


def pieces_of(file: FileChange, references: References, *, is_migration: bool) -> list[Piece]:
    old, new = parse(file.before), parse(file.after)
    if not (old.is_readable and new.is_readable):
        return [replace(other_file(file), blind_spot=_UNREADABLE)]
    old_sql, new_sql = sql_literals(file.before), sql_literals(file.after)
    texts = list(old_sql.values()), list(new_sql.values())
    if is_migration:
        before, after = (outline(each.root) if children(each.root) else "" for each in (old, new))
        return [Piece(file.path, "", "migration", before, after, sql_before=texts[0], sql_after=texts[1])]
    sides = JsBindings(old), JsBindings(new)
    cutter = _Cutter(file, references, sides[0].found, sides[1].found, *texts, sides, old_sql | new_sql)
    # A function's own piece speaks for an export that comes or goes with it.
    pieces = [
        replace(each, may_send=any(may_send_statements(code.path, references) for code in each.must_run))
        for each in cutter.pieces()
    ]
    names = {piece.name for piece in pieces}
    pieces = [each for each in pieces if not (each.unrelated and _exported(each.name) in names - {each.name})]
    return pieces or [Piece(file.path, "", "other", digest(file.before), digest(file.after), unrelated=_ERASED)]


@dataclass
class _Cutter(Cutter[JsBinding]):
    sides: tuple[JsBindings, JsBindings]
    literals: dict[Node, SqlLiteral]
    """Those of both sides."""

    def orders(self) -> tuple[list[str], list[str]]:
        return self.sides[0].order, self.sides[1].order

    def only_sql_changed(self, old: JsBinding, new: JsBinding) -> bool:
        return bool(self._whole_statements) and old.without(self._whole_statements) == new.without(
            self._whole_statements
        )

    def only_sql_text_changed(self, old: JsBinding, new: JsBinding) -> bool:
        def rest(binding: JsBinding) -> list[str]:
            own = [node for each in binding.nodes for node in descendants(each) if node in self.literals]
            inserted = (part for node in own for part in string_parts(node) if isinstance(part, Node))
            return [binding.without(own), *(outline(part, dict.fromkeys(own)) for part in inserted)]

        return bool(self.literals) and rest(old) == rest(new)

    def conditions(self, part: JsBinding) -> Iterator[Condition]:
        return conditions_in(part.functions)

    def only_wording_changed(self, old: JsBinding, new: JsBinding) -> bool:
        # The outline has no types, and a framework may read those of a decorated signature.
        before, after = (Wording(each.nodes, each.apart) for each in (old, new))
        is_typed_alike = old.without(before.left_out) == new.without(after.left_out)
        return not (old.source or new.source) and is_typed_alike and self._is_reworded(before, after)

    def _is_reworded(self, before: Wording, after: Wording) -> bool:
        return before.rest == after.rest and not self.is_known_elsewhere(before.texts, after.texts)

    def _only_reworded(self, old: JsBinding, new: JsBinding) -> set[range]:
        """The lines of the new statements that only log, or that reword an old one."""
        before, after = (
            {node: lines for each in side.functions for node, lines in statements(each)} for side in (old, new)
        )
        # Only the statements of an edit may stand in for each other, since a moved one runs at another time.
        reworded, others = set[range](), set[range]()
        for node, lines in after.items():
            edits = [gone for gone, come in self.file.edits if come.start < lines.stop and come.stop > lines.start]
            replaced = [each for each, own in before.items() if any(set(own) & set(gone) for gone in edits)]
            earlier = [[each] for each in replaced if outline(each) != outline(node) and _depth(each) == _depth(node)]
            is_reworded = edits and any(self._is_reworded(Wording(each), Wording([node])) for each in ([], *earlier))
            (reworded if is_reworded else others).add(lines)
        return reworded - others

    def examinable(self, piece: Piece, binding: JsBinding, old: JsBinding | None, new: JsBinding | None) -> Piece:
        name = piece.name.rpartition(".")[2]
        if any(each.declares_schema for each in (old, new) if each):
            spelled = _SPELLED_NAME.search(" ".join(map(text_of, binding.nodes)))
            return replace(piece, kind="column", declares=spelled[1] if spelled else "")
        if binding.kind == "import" and not (old and new):
            return self._import(piece)
        if not new and self._lost_its_work(name, binding):
            return replace(piece, kind="function", must_run_on_base=_body(piece.path, name, binding))
        if not new and self._is_unused(name, binding):
            return replace(piece, unrelated=UNUSED)
        if binding.kind == "function":
            return self._function(replace(piece, kind="function"), old, new)
        if new and not old and (not self.file.before or self._is_in_new_class(piece, binding)):
            # Whatever uses it has changed as well.
            return replace(piece, must_run=[Code(piece.path, lines) for lines in new.lines])
        if binding.kind in ("statement", "class") or name in (MODULE_LEVEL, EXPORTS):
            return replace(piece, blind_spot=RUNS_ON_IMPORT)
        is_local = binding.kind == "import" and not name.startswith("<")
        keys = changed_keys(old, new) if old and new else None
        piece = read_by(piece, readers(self.references, _exported(name), piece.path, is_local=is_local, keys=keys))
        is_a_validator = old and new and _VALIDATOR.search(" ".join(map(text_of, new.nodes)))
        return replace(piece, blind_spot=CHECKS_INPUT) if is_a_validator else piece

    def _import(self, piece: Piece) -> Piece:
        """For an import or an export that is only added or only removed. Code that still uses a lost one must run."""
        if piece.name == MODULE_LEVEL:
            return replace(piece, blind_spot=IMPORTED_FOR_EFFECT)
        name, users = _exported(piece.name), list[Code]()
        if not piece.after and name == piece.name:
            users = readers(self.references, name, piece.path, is_local=True)
        elif not piece.after and (name in self.new or name not in self.old):
            users = [each for each in readers(self.references, name, "") if each.path != piece.path]
        return replace(piece, must_run=users) if users else replace(piece, unrelated=ONLY_IMPORTS)

    def _function(self, piece: Piece, old: JsBinding | None, new: JsBinding | None) -> Piece:
        name = piece.name.rpartition(".")[2]
        old_body, new_body = (_body(piece.path, name, each) if each else [] for each in (old, new))
        if not new:
            return replace(piece, must_run_on_base=old_body[:1] or [Code(piece.path, piece.old_lines[0])])
        blind_spot = _unseen_in_heading(old, new) if old else None
        piece = self.with_changed_statements(replace(piece, blind_spot=blind_spot), old_body, new_body)
        reworded, (first, *changed) = self._only_reworded(old, new) if old else set(), piece.must_run
        logs = {lines for each in (old.functions if old else ()) for node, lines in statements(each) if only_logs(node)}
        return replace(
            piece,
            must_run=[first, *(code for code in changed if code.lines not in reworded)],
            must_run_on_base=[code for code in piece.must_run_on_base if code.lines not in logs],
        )

    def _is_in_new_class(self, piece: Piece, binding: JsBinding) -> bool:
        return (binding.kind == "class" or binding.owner is not None) and piece.name.partition(".")[0] not in self.old

    def _lost_its_work(self, name: str, binding: JsBinding) -> bool:
        """A removed helper that awaited something for a function that stays. Each of its branches may be missed."""
        callers = (each for other, each in self.old.items() if other in self.new and each.functions)
        return (
            "await" in binding.code.split()
            and bool(binding.functions)
            and any(name in each.code.split() for each in callers)
        )

    def _is_unused(self, name: str, binding: JsBinding) -> bool:
        """A framework or a base class may reach what no code names."""
        is_inherited = any(each.type == "class_heritage" for each in children(binding.owner))
        is_reached = binding.is_registered or is_inherited or name in (EXPORTS, "constructor") or name.startswith("<")
        # File-based routers call a module's GET or POST.
        return not (is_reached or (binding.functions and name.isupper()) or self.references.mentions(name))

    @functools.cached_property
    def _whole_statements(self) -> list[Node]:
        return [node for node, text in self.literals.items() if text.whole and parse_any(text.text).is_query]


def _depth(node: Node) -> int:
    return sum(1 for _ in ancestors(node))


def _exported(name: str) -> str:
    return name.removeprefix("<export ").removesuffix(">")


def _body(path: str, name: str, binding: JsBinding) -> list[Code]:
    found = (Code(path, lines, name) for function in binding.functions for _, lines in statements(function))
    return list(dict.fromkeys(found))


def _unseen_in_heading(old: JsBinding, new: JsBinding) -> UnexaminedReason | None:
    """Changes around a function that a call need not go through."""
    around = [Counter(each.without(each.functions).split()) for each in (old, new)]
    marks = [
        Counter(outline(mark) for node in each.functions for mark in node.children if mark.type == "decorator")
        for each in (old, new)
    ]
    lost = (word for word in around[0] - around[1] if word.isidentifier() and word not in ("exports", "module"))
    if old.functions and (marks[0] - marks[1] or (_is_wrapped(old) and any(lost))):
        reason = "It loses a decorator, a wrapper or middleware, and no check saw what that did."
        return UnexaminedReason(reason, SHOW_ITS_EFFECT)
    before, after = dict(_defaults(old)), dict(_defaults(new))
    if changed := [name for name in before if after.get(name, before[name]) != before[name]]:
        reason = f"The default of `{changed[0]}` changes, and no call was seen to rely on it."
        return UnexaminedReason(reason, SHOW_ITS_EFFECT)
    return None


def _is_wrapped(binding: JsBinding) -> bool:
    return binding.is_registered or any(each.parent and each.parent.type == "arguments" for each in binding.functions)


def _defaults(binding: JsBinding) -> Iterator[tuple[str, str]]:
    for name in (name for each in binding.functions for name in bound_names(field(each, "parameters"))):
        holder = name.parent
        if holder and holder.type != "pair_pattern" and (value := field(holder, "right", "value")):
            yield text_of(name), outline(value)
