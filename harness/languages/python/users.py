"""The functions through which a constant, or a class such as a form, can take effect, where those are the only way."""

import ast
import re
from collections.abc import Mapping

from harness.languages.python.bindings import Binding, bindings, outline
from harness.languages.python.definitions import Function, last_name, parse
from harness.languages.references import References

# No framework finds these by itself, as it does a model, a command or a setting.
_ONLY_USED_BY_NAME = re.compile(r"\w*(?:Form|Serializer|Schema|Enum|Choices)|BaseModel|TypedDict|NamedTuple")
_SETTINGS = re.compile(r"(?i)settings|conf")


def users_of(path: str, name: str, module: Mapping[str, Binding], references: References) -> list[tuple[str, str]]:
    """By path and dotted name. Empty if it is also used as a file is imported, or may be found without its name."""
    outermost = name.partition(".")[0]
    if not (root := module.get(outermost)) or not _is_only_used_by_name(path, outermost, root):
        return []
    names, users = [outermost], list[tuple[str, str]]()
    for each in names:  # It grows by aliases and heirs.
        word = re.compile(rf"\b{re.escape(each)}\b")
        for other, text in references.texts.items():
            if each not in text or not word.search(text):
                continue
            if not other.endswith(".py"):
                return []
            for user, binding in bindings(parse(text)).items():
                is_its_own = user.partition(".")[0] == each and binding.kind != "import"
                if (is_its_own and binding.kind != "function") or user == "__all__" or not word.search(binding.code):
                    continue
                if binding.kind == "import" or (
                    binding.kind == "class" and _is_only_used_by_name(other, user, binding)
                ):
                    names += [user] * (user not in names)
                elif binding.kind == "function" and not any(word.search(_heading(node)) for node in binding.nodes):
                    users.append((other, user))
                else:
                    return []
    return users


def _is_only_used_by_name(path: str, name: str, binding: Binding) -> bool:
    if binding.kind == "value":
        calls = (node for each in binding.nodes for node in ast.walk(each) if isinstance(node, ast.Call))
        return name.isupper() and not (_SETTINGS.search(path) or any(calls))
    return binding.kind == "class" and all(
        isinstance(node, ast.ClassDef)
        and not (node.decorator_list or node.keywords)
        and all(_ONLY_USED_BY_NAME.fullmatch(last_name(base)) for base in node.bases)
        for node in binding.nodes
    )


def _heading(node: ast.stmt) -> str:
    """What takes effect before its body runs. A decorator may check a request against the parameters' types."""
    if not isinstance(node, Function):
        return outline(node)
    is_read = any(last_name(each) not in ("property", "staticmethod", "classmethod") for each in node.decorator_list)
    typed = [node.args, node.returns] if is_read else []
    return outline([*node.decorator_list, *node.args.defaults, *node.args.kw_defaults, *typed])
