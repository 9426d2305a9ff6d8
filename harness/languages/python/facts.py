"""A Python file's symbols, and its Django and SQLAlchemy models with their uses."""

import ast
from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePosixPath

from harness.languages.facts import Access, Facts, MappedModel, Model, Symbol, Use
from harness.languages.python.definitions import Ancestors, DefinitionNode, definitions, last_name, parse, walk

_DJANGO_BASES = frozenset({"models.Model", "django.db.models.Model", "Model", "AbstractUser", "AbstractBaseUser"})
_WRITING = frozenset(
    "insert update delete create get_or_create update_or_create bulk_create bulk_update "
    "acreate aupdate adelete aget_or_create aupdate_or_create abulk_create abulk_update".split()
)
_TAKING_A_MODEL = frozenset(
    "select query join outerjoin select_from get get_object_or_404 get_list_or_404 insert update delete".split()
)
_MANAGERS = frozenset("objects _default_manager _base_manager query select insert update delete".split())


def facts_of(source: str) -> Facts:
    facts, module = Facts(), parse(source)
    for name, definition in definitions(module):
        facts.symbols.append(Symbol(name, definition.lineno, definition.end_lineno or definition.lineno))
        if isinstance(definition, ast.ClassDef) and "." not in name:
            facts.models.append(_class_model(definition))
    for node, around in walk(module):
        match node:
            case ast.Attribute(attr=attribute, value=owner) if attribute in _MANAGERS:
                facts.model_uses.append(Use(last_name(owner), _access(node, around), node.lineno))
            case ast.Call():
                facts.model_uses.extend(_uses_in_call(node, around))
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                if not any(isinstance(each, DefinitionNode) for each in around):
                    facts.symbols.append(Symbol(name, node.lineno, node.end_lineno or node.lineno))
                    facts.models.extend([Model(name, node.lineno, table)] if (table := _core_table(node.value)) else [])
    facts.symbols.sort(key=lambda symbol: symbol.line)
    return facts


def mapped_models(files: Mapping[str, Facts]) -> list[MappedModel]:
    """That takes the whole tree, since a Django model may inherit from any file."""
    classes = [(path, model) for path, facts in files.items() for model in facts.models]
    django = _django_classes([(path, model) for path, model in classes if "django" in files[path].terms], classes)
    return [
        MappedModel(path, model, model.table or f"{model.app_label or _app(path)}_{model.name}".lower())
        for path, model in classes
        if model.has_table and (model.table or (path, model) in django)
    ]


def _django_classes(near_django: list[tuple[str, Model]], classes: list[tuple[str, Model]]) -> set[tuple[str, Model]]:
    heirs = defaultdict(list)
    # Elsewhere, a view or a form may inherit from a mixin that has the same name as a model's.
    for path, model in (each for each in classes if "models" in each[0]):
        for base in model.bases:
            heirs[base.rpartition(".")[2]].append((path, model))
    pending = [(path, model) for path, model in near_django if _DJANGO_BASES.intersection(model.bases)]
    found = set(pending)
    while pending:
        new = heirs.pop(pending.pop()[1].name, [])
        found.update(new)
        pending += new
    return found


def _app(path: str) -> str:
    folders = PurePosixPath(path).parent.parts
    folders = folders[: folders.index("models")] if "models" in folders else folders
    return folders[-1] if folders else ""


def _access(node: ast.AST, around: Ancestors) -> Access:
    """A later link of a chain, as in Order.objects.filter().update(), makes it a write. An outer call does not."""
    for parent in reversed(around):
        if isinstance(node, ast.Attribute) and node.attr in _WRITING:
            return "writes"
        if node is not (parent.func if isinstance(parent, ast.Call) else getattr(parent, "value", None)):
            break
        node = parent
    return "reads"


def _uses_in_call(call: ast.Call, around: Ancestors) -> list[Use]:
    name = last_name(call.func)
    if name[:1].isupper():
        return [Use(name, "writes", call.lineno)]  # a model is mostly made in order to be saved
    if name not in _TAKING_A_MODEL:
        return []
    # `get`, `join` and `update` are also methods of dictionaries and strings, so a lower-case name needs a function.
    owners = (last_name(each.value if isinstance(each, ast.Attribute) else each) for each in call.args)
    models = [owner for owner in owners if owner[:1].isupper() or isinstance(call.func, ast.Name)]
    return [Use(model, "writes" if name in _WRITING else _access(call, around), call.lineno) for model in models]


def _class_model(node: ast.ClassDef) -> Model:
    meta = [child for child in node.body if isinstance(child, ast.ClassDef) and child.name == "Meta"]
    values = {
        last_name(statement.targets[0] if isinstance(statement, ast.Assign) else statement.target): statement.value
        for owner in (node, *meta)
        for statement in owner.body
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value
    }
    constants = {name: value.value for name, value in values.items() if isinstance(value, ast.Constant)}
    table = constants.get("__tablename__") or constants.get("db_table") or _core_table(values.get("__table__"))
    if not table and any(keyword.arg == "table" for keyword in node.keywords):  # SQLModel
        table = node.name
    return Model(
        node.name,
        node.lineno,
        table=str(table).lower(),
        bases=tuple(ast.unparse(base) for base in node.bases),
        app_label=str(constants.get("app_label", "")),
        has_table=not (constants.get("abstract") or constants.get("proxy")),
    )


def _core_table(node: ast.expr | None) -> str:
    match node:
        case ast.Call(args=[ast.Constant(value=str(name)), _, *_]) if last_name(node.func) == "Table":
            return name.lower()
    return ""
