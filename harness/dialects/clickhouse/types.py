"""ClickHouse's types, read from their names, and the spelling of their values."""

import re
from collections.abc import Sequence
from dataclasses import replace

from harness.evidence.generator.tables import NUMBERS, DataType, Expression, Family, Value
from harness.sql.tokens import tokenize

_FAMILIES: dict[str, Family] = {
    "String": "text", "Bool": "boolean", "UUID": "uuid", "Date": "date", "Date32": "date", "Float32": "float",
    "Float64": "float", "BFloat16": "float", "JSON": "json", "Object": "json",
}  # fmt: skip
_CONTAINERS: dict[str, Family] = {"Array": "array", "Map": "map", "Tuple": "tuple"}
_EXAMPLES = {"IPv4": "10.0.0.{}", "IPv6": "2001:db8::{}"}
_DECIMAL_DIGITS = {"Decimal32": 9, "Decimal64": 18, "Decimal128": 38, "Decimal256": 76}


def read_type(name: str) -> DataType:
    head, arguments = split_call(name)
    if head in ("Nullable", "LowCardinality", "SimpleAggregateFunction"):
        inner = read_type(arguments[-1])
        return replace(inner, name=name, nullable=inner.nullable or head == "Nullable")
    if head in _CONTAINERS:
        unnamed = (re.sub(r"^(?:\w+|`[^`]+`)\s+(?=[A-Z])", "", argument) for argument in arguments)
        return DataType(name, _CONTAINERS[head], parts=tuple(map(read_type, unnamed)))
    if head == "AggregateFunction":
        return DataType(name, "other", labels=_aggregate_states(arguments))
    if match := re.fullmatch(r"(U?)Int(\d+)", head):
        bits = min(int(match[2]), 64)
        return DataType(
            name, "integer", bounds=(0, 2**bits - 1) if match[1] else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
        )
    if head.startswith("Decimal"):
        digits = [_DECIMAL_DIGITS[head]] if head in _DECIMAL_DIGITS else []
        precision, scale = [*digits, *map(int, arguments), 0][:2] if arguments else (10, 0)
        largest = 10 ** min(precision - scale, 12) - 1
        return DataType(name, "decimal", scale=scale, bounds=(-largest, largest))
    if head.startswith("DateTime"):
        return DataType(name, "timestamp", scale=int(arguments[0]) if head == "DateTime64" and arguments else 0)
    if head.startswith("Enum"):
        labels = (token.text for token in tokenize(name, "clickhouse") if token.kind == "string")
        return DataType(name, "enum", labels=tuple(labels))
    if head == "FixedString":
        return DataType(name, "text", length=int(arguments[0]))
    if head in _FAMILIES:
        return DataType(name, _FAMILIES[head])
    return DataType(name, "other", labels=tuple(_EXAMPLES.get(head, "{}").format(number) for number in range(1, 17)))


def split_call(text: str) -> tuple[str, list[str]]:
    """`Map(String, Array(UInt8))` is `Map` with two arguments. What follows the parenthesis is dropped."""
    tokens = tokenize(text, "clickhouse")
    arguments, depth, start = [], 0, 0
    for token in tokens[1:] if len(tokens) > 1 and tokens[1].syntax == "(" else ():
        if depth == 1 and token.syntax in (",", ")"):
            arguments.append(text[start : token.start].strip())
        depth += (token.syntax == "(") - (token.syntax == ")")
        if depth == 1 and token.syntax in ("(", ","):
            start = token.end
        if depth == 0:
            break
    return text[: tokens[0].end].strip() if tokens else "", [argument for argument in arguments if argument]


def _aggregate_states(arguments: list[str]) -> tuple[str, ...]:
    function, *types = [argument for argument in arguments if not argument.isdigit()]
    name, parenthesis, parameters = function.partition("(")
    state = literal(f"{name}State{parenthesis}{parameters}", DataType("String", "text"))
    samples = (", ".join(f"CAST({number} AS {type_})" for type_ in types) or "1" for number in range(1, 9))
    return tuple(Expression(f"initializeAggregation({state}, {sample})") for sample in samples)


def compose(type_: DataType, items: Sequence[Value]) -> str:
    spelled = ", ".join(literal(item, type_.parts[index % len(type_.parts)]) for index, item in enumerate(items))
    return Expression(f"[{spelled}]" if type_.family == "array" else f"{type_.family}({spelled})")


def literal(value: Value, type_: DataType) -> str:
    if value is None or isinstance(value, Expression):
        return (value or "NULL").replace("current_date", "today()")
    if type_.family in (*NUMBERS, "boolean") and re.fullmatch(r"-?[\d.]+|true|false", value):
        return value
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
