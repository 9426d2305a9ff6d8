"""A syntax tree as text that comments, layout and TypeScript's types do not change."""

from collections.abc import Iterator, Mapping

from tree_sitter import Node

from harness.languages.javascript.syntax import STRINGS, WRAPPERS, callee, field, string_parts, text_of, unwrapped

_TYPES = frozenset(
    "type_annotation type_arguments type_parameters asserts_annotation type_predicate_annotation implements_clause "
    "interface_declaration type_alias_declaration ambient_declaration function_signature method_signature "
    "abstract_method_signature index_signature override_modifier".split()
)
_PUNCTUATION = frozenset({";", ",", "(", ")", "{", "}"})
_MODIFIERS = frozenset({"accessibility_modifier", "readonly", "abstract", "declare", "?", "!"})
_PARAMETERS = frozenset({"required_parameter", "optional_parameter"})
_DECLARATIONS = frozenset({"public_field_definition", "method_definition", "abstract_class_declaration", *_PARAMETERS})
# Whether these are present depends on the grammar, or on the style.
_TRANSPARENT = frozenset({"formal_parameters", "extends_clause", *_PARAMETERS})


def is_erased(node: Node) -> bool:
    """Whether nothing of it is left when the code runs."""
    if node.type in ("import_statement", "export_statement", "import_specifier", "export_specifier"):
        declared = field(node, "declaration")
        return any(child.type == "type" for child in node.children) or bool(declared and is_erased(declared))
    return node.type in _TYPES or node.type in ("comment", "empty_statement", "hash_bang_line")


def outline(node: Node, instead: Mapping[Node, Node | None] | None = None, *, with_types: bool = False) -> str:
    """`instead` replaces nodes or leaves them out. `with_types` keeps those of a signature, which decorators read."""
    return " ".join(_words(node, instead or {}, with_types))


def _words(node: Node, instead: Mapping[Node, Node | None], with_types: bool) -> Iterator[str]:
    if node in instead:
        if other := instead[node]:
            yield from _words(other, instead, with_types)
    elif is_erased(node) and not (with_types and node.type == "type_annotation"):
        return
    elif node.type in WRAPPERS and (inner := unwrapped(node)) != node:
        yield from _words(inner, instead, with_types)
    elif node.type in STRINGS:
        for part in string_parts(node):
            yield from [ascii(part)] if isinstance(part, str) else _words(part, instead, with_types)
    elif (called := field(node, "function")) and called.type == "await_expression" and called not in instead:
        # The TypeScript grammar reads `await f<T>(x)` as a call of `await f`.
        yield from ["await_expression(", "await", *_words(node, {**instead, called: callee(node)}, with_types), ")"]
    elif not node.child_count:
        yield text_of(node)
    else:
        parts = [each for each in _significant(node) if instead.get(each, each)]
        is_lone_statement = (
            node.type == "statement_block" and len(parts) == 1 and node.parent and _is_branch(node.parent)
        )
        is_marked = not (node.type in _TRANSPARENT or is_lone_statement)
        yield from [f"{node.type.removeprefix('abstract_')}("] if is_marked else ()
        for child in parts:
            yield from _words(child, instead, with_types and node.type != "statement_block")
        yield from [")"] if is_marked else ()


def _is_branch(node: Node) -> bool:
    return node.type in ("if_statement", "else_clause", "for_statement", "for_in_statement", "while_statement")


def _significant(node: Node) -> Iterator[Node]:
    kind, previous = node.type, ""
    for child in (child for child in node.children if child.type != "comment"):
        # Commas mark an array's empty places, and semicolons the parts of a `for`.
        is_hole = child.type == "," and kind.startswith("array") and previous in ("[", ",")
        if is_hole or (child.type == ";" and kind == "for_statement"):
            yield child
        elif child.type in _MODIFIERS and kind in _DECLARATIONS:
            # On a constructor's parameter, it also makes a field.
            yield from [child] if kind in _PARAMETERS and child.type != "?" else ()
        elif child.type not in _PUNCTUATION:
            yield child
        previous = child.type
