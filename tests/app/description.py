"""GitHub's published OpenAPI description, as a judge of what is sent to the stand-in and what it answers."""

import functools
import json
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from jsonschema import Draft4Validator, validators

ROOT = Path(__file__).parents[2]
TOOLS = Path(sys.prefix, "test-tools")


def tool(name):
    """`make test` has fetched it already."""
    if not (TOOLS / name).exists():
        subprocess.run([ROOT / ".ci/test-tools", TOOLS], check=True)
    return TOOLS / name


@functools.cache
def description():
    return json.loads(tool("openapi.json").read_bytes())


def resolve(node):
    while "$ref" in node:
        node = functools.reduce(dict.__getitem__, node["$ref"].split("/")[1:], description())
    return node


def shape_of(template):
    return re.sub(r"\{.*?\}", "{}", template)


@functools.cache
def _templates():
    """Those with fewer parameters first, as /issues/comments comes before /issues/{issue_number}."""
    paths = sorted(description()["paths"], key=lambda path: path.count("{"))
    return [(_pattern(path), path) for path in paths]


def _pattern(template):
    """A ref's name at the end of a path has slashes of its own."""
    pattern = re.escape(shape_of(template)).replace(r"\{\}", "[^/]+")
    return re.compile(pattern + ("(?:/.+)?" if template.endswith("/git/refs/{ref}") else ""))


def operation_of(method, path):
    matching = (description()["paths"][template] for pattern, template in _templates() if pattern.fullmatch(path))
    return next((methods[method.lower()] for methods in matching if method.lower() in methods), None)


def _follow(validator, reference, value, _schema):
    yield from validator.descend(value, resolve({"$ref": reference}))


def _or_null(keyword):
    def check(validator, expected, value, schema):
        if value is not None or not schema.get("nullable"):
            yield from Draft4Validator.VALIDATORS[keyword](validator, expected, value, schema)

    return check


_Whole = validators.extend(Draft4Validator, {"$ref": _follow, "type": _or_null("type"), "enum": _or_null("enum")})
# The stand-in leaves out the fields that nothing reads, and so may fit several alternatives.
_Partial = validators.extend(_Whole, {"required": lambda *_: None, "oneOf": Draft4Validator.VALIDATORS["anyOf"]})


def _alternatives(schema):
    yield (schema := resolve(schema))
    for part in (part for keyword in ("allOf", "anyOf", "oneOf") for part in schema.get(keyword, [])):
        yield from _alternatives(part)


def _unknown_fields(value, schemas, path=""):
    """The description allows any field that it does not list, which would let a misspelt one pass."""
    schemas = [part for schema in schemas for part in _alternatives(schema)]
    if isinstance(value, list):
        for item in value:
            yield from _unknown_fields(item, [schema["items"] for schema in schemas if "items" in schema], path)
    elif isinstance(value, dict):
        for name, item in value.items():
            if known := [schema["properties"][name] for schema in schemas if name in schema.get("properties", {})]:
                yield from _unknown_fields(item, known, f"{path}.{name}")
            elif not any(isinstance(schema.get("additionalProperties"), dict) for schema in schemas):
                yield f"${path}.{name} is not a field"


def _problems(judge, value, holder):
    schema = resolve(holder)["content"]["application/json"]["schema"]
    errors = [f"{error.json_path}: {error.message[:200]}" for error in judge(schema).iter_errors(value)]
    return [*errors, *_unknown_fields(value, [schema])]


def request_problems(exchange):
    if not (operation := operation_of(exchange.method, exchange.path)):
        return ["there is no such operation"]
    parameters = {each["name"]: resolve(each["schema"]) for each in map(resolve, operation.get("parameters", []))}
    problems = [
        f"{name}={value} is not a parameter"
        for name, value in exchange.query.items()
        if name not in parameters or value not in parameters[name].get("enum", [value])
    ]
    if exchange.body or operation.get("requestBody", {}).get("required"):
        problems += _problems(_Whole, json.loads(exchange.body or "null"), operation["requestBody"])
    return problems


def answer_problems(exchange):
    answer = operation_of(exchange.method, exchange.path)["responses"].get(str(exchange.status))
    if answer is None:
        return [f"{exchange.status} is not one of its answers"]
    return _problems(_Partial, json.loads(exchange.answer), answer) if exchange.answer else []


def delivery_problems(delivery):
    name = "-".join(filter(None, [delivery.event, delivery.payload.get("action")])).replace("_", "-")
    return _problems(_Partial, delivery.payload, description()["x-webhooks"][name]["post"]["requestBody"])


@contextmanager
def held_to_description(stand_in):
    """Afterwards, judges each REST call that Querywright made, and the stand-in's answer if it is a success.

    Where the description could not be fetched, only the tests that ask for it fail.
    """
    exchanges, problems = [], set()
    stand_in.after.append(exchanges.append)
    yield exchanges
    for exchange in exchanges if (TOOLS / "openapi.json").exists() else ():
        if exchange.headers.get("user-agent") == "querywright" and not exchange.path.endswith("/graphql"):
            found = request_problems(exchange) or (answer_problems(exchange) if exchange.status < 300 else [])
            problems |= {f"{exchange.method} {exchange.path}: {problem}" for problem in found}
    assert not problems
