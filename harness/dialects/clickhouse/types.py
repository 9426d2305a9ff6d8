"""ClickHouse's types, read from their names, and the spelling of their values."""

import re
from collections.abc import Sequence
from dataclasses import replace

from clickhouse_connect.driver.parser import parse_callable, parse_enum

from harness.evidence.generator.tables import NUMBERS, DataType, Expression, Family, Value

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
        return DataType(name, "enum", labels=parse_enum(name)[0])
    if head == "FixedString":
        return DataType(name, "text", length=int(arguments[0]))
    if head in _FAMILIES:
        return DataType(name, _FAMILIES[head])
    return DataType(name, "other", labels=tuple(_EXAMPLES.get(head, "{}").format(number) for number in range(1, 17)))


def split_call(text: str) -> tuple[str, list[str]]:
    """`Map(String, Array(UInt8))` is `Map` with two arguments. What follows the parenthesis is dropped."""
    head, arguments, _ = parse_callable(text)
    return head, [str(argument).strip() for argument in arguments]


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
