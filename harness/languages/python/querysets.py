"""Django's querysets and managers as a class's attributes. They do nothing until a statement on their table is sent."""

import ast
import re

from harness.languages.python.bindings import Binding
from harness.languages.python.definitions import last_name
from harness.languages.references import References

_MAKES_QUERIES = re.compile(r"\w*(?:Manager|QuerySet)|as_manager")
_REGISTERS_NOTHING = re.compile(r"\w*(?:Manager|QuerySet|Error|Exception|Enum)|TypedDict|NamedTuple|Protocol|object")


def model_of(old: Binding | None, new: Binding | None, references: References) -> str:
    """Empty unless both sides select the rows of one model, whose table has the name that Django gives it."""
    sides = [each for each in (old, new) if each]
    models = {_selected(node, each.owner, is_alone=len(sides) == 1) for each in sides for node in each.nodes}
    if len(models) != 1 or not (model := models.pop()):
        return ""
    sources = [text for path, text in references.texts.items() if path.endswith(".py") and model in text]
    homes = [text for text in sources if f"class {model}(" in text]
    # Its heirs may have tables of their own.
    has_heirs = any(re.search(rf"\bclass \w+\([^)]*\b{model}\b", text) for text in sources)
    return model if homes and not (has_heirs or any("db_table" in text for text in homes)) else ""


def _selected(statement: ast.stmt, owner: ast.ClassDef | None, *, is_alone: bool) -> str:
    node = getattr(statement, "value", None)
    if owner and isinstance(node, ast.Call) and not node.args and _MAKES_QUERIES.fullmatch(last_name(node.func)):
        return owner.name
    # One that only one side has takes the place of an inherited one, which may be of any model.
    while owner and not is_alone and isinstance(node, ast.Call | ast.Attribute):
        match node:
            case ast.Attribute(value=ast.Name(id=model), attr="objects"):
                return model
        node = node.func if isinstance(node, ast.Call) else node.value
    return ""


def only_defines(node: ast.stmt) -> bool:
    """Whether it is a class that no framework takes note of."""
    if not isinstance(node, ast.ClassDef) or node.decorator_list or node.keywords:
        return False
    return all(_REGISTERS_NOTHING.fullmatch(last_name(base)) for base in node.bases)
