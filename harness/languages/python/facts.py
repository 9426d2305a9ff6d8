"""A Python file's symbols, its SQL, and its Django and SQLAlchemy models with their uses, in one pass."""

import ast

from harness.index.facts import Access, Facts, Model, Symbol, Use
from harness.index.sql_facts import table_uses
from harness.index.terms import terms_of
from harness.languages.python.definitions import parse
from harness.languages.sql_texts import literal_text, looks_like_sql

_WRITING = frozenset(
    "insert update delete create get_or_create update_or_create bulk_create bulk_update "
    "acreate aupdate adelete aget_or_create aupdate_or_create abulk_create abulk_update".split()
)
_TAKING_A_MODEL = frozenset(
    "select query join outerjoin select_from get get_object_or_404 get_list_or_404 insert update delete".split()
)
_MANAGERS = frozenset("objects _default_manager _base_manager query select insert update delete".split())


def python_facts(source: str) -> Facts:
    facts = Facts(terms_of(source))
    # A stack of our own, since generated code can nest deeper than Python recurses.
    pending: list[tuple[ast.AST, str, bool]] = [(parse(source), "", False)]
    while pending:
        node, scope, writing = pending.pop()
        if isinstance(node, ast.Constant | ast.JoinedStr):
            if (text := literal_text(node)) and looks_like_sql(text):
                facts.sql_uses.extend(table_uses(text, node.lineno))
        elif not isinstance(node, ast.Name) and not _is_docstring(node):
            # `writing` goes down a chain of calls such as Order.objects.filter().update(), but not into arguments.
            chained = node.func if isinstance(node, ast.Call) else getattr(node, "value", None)
            writing = writing or (isinstance(node, ast.Attribute) and node.attr in _WRITING)
            scope = _note(facts, node, scope, "writes" if writing else "reads")
            pending += [(child, scope, writing and child is chained) for child in ast.iter_child_nodes(node)]
    facts.symbols.sort(key=lambda symbol: symbol.line)
    return facts


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _note(facts: Facts, node: ast.AST, scope: str, access: Access) -> str:
    """Returns the scope of the node's children."""
    match node:
        case ast.Attribute(attr=attribute, value=owner) if attribute in _MANAGERS:
            facts.model_uses.append(Use(_last_name(owner), access, node.lineno))
        case ast.Call():
            facts.model_uses.extend(_uses_in_call(node, access))
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            facts.symbols.append(Symbol(scope + node.name, node.lineno, node.end_lineno or node.lineno))
            if isinstance(node, ast.ClassDef) and not scope:
                facts.models.append(_class_model(node))
            return f"{scope}{node.name}."
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)) if not scope:
            facts.symbols.append(Symbol(name, node.lineno, node.end_lineno or node.lineno))
            if table := _core_table(node.value):
                facts.models.append(Model(name, node.lineno, table))
    return scope


def _uses_in_call(call: ast.Call, access: Access) -> list[Use]:
    name = _last_name(call.func)
    if name[:1].isupper():
        return [Use(name, "writes", call.lineno)]  # a model is mostly made in order to be saved
    if name not in _TAKING_A_MODEL:
        return []
    # `get`, `join` and `update` are also methods of dictionaries and strings, so a lower-case name needs a function.
    owners = (_last_name(each.value if isinstance(each, ast.Attribute) else each) for each in call.args)
    models = [owner for owner in owners if owner[:1].isupper() or isinstance(call.func, ast.Name)]
    return [Use(model, "writes" if name in _WRITING else access, call.lineno) for model in models]


def _class_model(node: ast.ClassDef) -> Model:
    meta = [child for child in node.body if isinstance(child, ast.ClassDef) and child.name == "Meta"]
    values = {
        _last_name(statement.targets[0] if isinstance(statement, ast.Assign) else statement.target): statement.value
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
        case ast.Call(args=[ast.Constant(value=str(name)), _, *_]) if _last_name(node.func) == "Table":
            return name.lower()
    return ""


def _last_name(node: ast.expr) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
