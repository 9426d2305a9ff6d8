"""Django's querysets and managers as a class's attributes. They do nothing until a statement on their table is sent."""

import ast
import re
from collections.abc import Mapping

from harness.languages.python.bindings import Binding
from harness.languages.python.definitions import last_name
from harness.languages.references import References

_MAKES_QUERIES = re.compile(r"\w*(?:Manager|QuerySet)|as_manager")
_DJANGOS_OWN = re.compile(
    r"[_<].*|a?(?:get|get_queryset|(?:get|update)_or_create|create|update|delete|bulk_\w+|in_bulk|count|exists|contains"
    r"|first|last|earliest|latest|aggregate|iterator|explain)|all|none|filter|exclude|order_by|reverse|distinct|values"
    r"|values_list|dates|datetimes|annotate|alias|select_\w+|prefetch_related|only|defer|using|extra|raw|union|query"
    r"|intersection|difference|complex_filter|ordered|db|db_manager|use_in_migrations|contribute_to_class|check"
)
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


def only_adds_methods(manager: Binding, old: Mapping[str, Binding], new: Mapping[str, Binding]) -> bool:
    """Whether it is a model's first manager, and differs from Django's own only by methods with new names."""
    match manager.owner, manager.nodes:
        case ast.ClassDef(bases=[base], body=body), [ast.Assign([ast.Name("objects")], ast.Call(made, [], []))]:
            name = last_name(made.value if isinstance(made, ast.Attribute) and made.attr == "as_manager" else made)
        case _:
            return False
    values = (getattr(node, "value", None) for node in body)
    managers = [
        each for each in values if isinstance(each, ast.Call) and _MAKES_QUERIES.fullmatch(last_name(each.func))
    ]
    if last_name(base) != "Model" or len(managers) > 1 or name in old or name not in new:
        return False
    bases = [last_name(each) for node in new[name].nodes for each in getattr(node, "bases", ())]
    members = [each.partition(".")[2] for each in new if each.startswith(f"{name}.")]
    return bases in (["QuerySet"], ["Manager"]) and not any(map(_DJANGOS_OWN.fullmatch, members))
