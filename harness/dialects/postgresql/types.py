"""PostgreSQL's types, as the catalog describes them and as their values are spelled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import psycopg

from harness.evidence.generator.tables import DataType, Expression, Family, Value

_TYPE = """
SELECT t.typname::text, format_type(t.oid, %(modifier)s), t.typtype::text, t.typcategory::text, t.typnotnull,
       coalesce(nullif(t.typbasetype, 0), r.rngsubtype, t.typelem), t.typtypmod,
       ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder),
       ARRAY(SELECT pg_get_expr(conbin, 0) FROM pg_constraint WHERE contypid = t.oid AND contype = 'c' ORDER BY 1),
       ARRAY(SELECT ARRAY[atttypid::int8, atttypmod] FROM pg_attribute
             WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum)
FROM pg_type t LEFT JOIN pg_range r ON r.rngtypid = t.oid WHERE t.oid = %(oid)s
"""
_FAMILIES: dict[str, Family] = {
    "int2": "integer", "int4": "integer", "int8": "integer", "numeric": "decimal", "float4": "float", "float8": "float",
    "bool": "boolean", "date": "date", "timestamp": "timestamp", "timestamptz": "timestamp", "time": "time",
    "timetz": "time", "interval": "interval", "uuid": "uuid", "json": "json", "jsonb": "json",
}  # fmt: skip
_INTEGER_BITS = {"int2": 15, "int4": 31, "int8": 63}
_EXAMPLES = {
    "inet": "10.0.0.{}", "cidr": "10.0.{}.0/24", "macaddr": "08:00:2b:00:00:{:02}", "bytea": "\\x{:02}",
    "macaddr8": "08:00:2b:00:00:00:00:{:02}", "point": "({},1)", "hstore": "a=>{}", "xml": "<a>{}</a>", "money": "{}",
    "tsvector": "a{}", "box": "(0,0),({},1)", "circle": "<(0,0),{}>", "polygon": "((0,0),(0,1),({},1))", "oid": "{}",
    "geometry": "POINT({} 1)", "geography": "POINT({} 1)", "pg_lsn": "0/{}", "varbit": "{:b}", "ltree": "a.b{}",
    **dict.fromkeys(("int4multirange", "int8multirange", "nummultirange"), "{{[0,{0}),[20,2{0})}}"),
    **dict.fromkeys(("datemultirange", "tsmultirange", "tstzmultirange"), "{{[2024-01-{0:02},2024-02-{0:02})}}"),
}  # fmt: skip
_HEADER = 4  # A type modifier counts the four bytes of a value's header.


@dataclass(frozen=True)
class DescribedType:
    type: DataType
    domain_checks: tuple[str, ...] = ()
    not_null: bool = False


class PostgresTypes:
    def __init__(self, connection: psycopg.Connection) -> None:
        self._connection = connection
        self._known: dict[tuple[int, int], DescribedType] = {}

    def describe(self, oid: int, modifier: int = -1) -> DescribedType:
        if (oid, modifier) not in self._known:
            self._known[oid, modifier] = self._read(oid, modifier)
        return self._known[oid, modifier]

    def _read(self, oid: int, modifier: int) -> DescribedType:
        (found,) = self._connection.execute(_TYPE, {"oid": oid, "modifier": modifier}).fetchall()
        short, name, kind, category, not_null, inner, inner_modifier, labels, checks, fields = found
        if kind == "d":
            base = self.describe(inner, inner_modifier)
            return DescribedType(
                replace(base.type, name=name), (*base.domain_checks, *checks), not_null or base.not_null
            )
        if kind == "e":
            return DescribedType(DataType(name, "enum", labels=tuple(labels)))
        if kind == "c":
            return DescribedType(DataType(name, "tuple", parts=tuple(self.describe(*field).type for field in fields)))
        if kind == "r" or category == "A":
            element = self.describe(inner, modifier)
            part = replace(element.type, nullable=True)
            return DescribedType(
                DataType(name, "range" if kind == "r" else "array", parts=(part,)), element.domain_checks
            )
        return DescribedType(_scalar(short, name, category, modifier))


def _scalar(short: str, name: str, category: str, modifier: int) -> DataType:
    if category == "S":
        return DataType(name, "text", length=modifier - _HEADER if modifier > 0 else None)
    if bits := _INTEGER_BITS.get(short):
        return DataType(name, "integer", bounds=(-(2**bits), 2**bits - 1))
    if short == "numeric" and modifier > 0:
        precision, scale = divmod(modifier - _HEADER, 2**16)
        scale = scale if scale <= precision else 0
        largest = 10 ** min(precision - scale, 18) - 1
        return DataType(name, "decimal", scale=scale, bounds=(-largest, largest) if largest else (-1, 1))
    if family := _FAMILIES.get(short):
        return DataType(name, family, scale=modifier if family == "timestamp" and modifier >= 0 else None)
    if short in ("vector", "halfvec"):
        return DataType(name, "other", labels=tuple(str([number] * max(modifier, 1)) for number in range(1, 5)))
    forms = [_EXAMPLES[short]] if short in _EXAMPLES else ["{}", "{:b}", "{{}}"]
    return DataType(name, "other", labels=tuple(form.format(number) for form in forms for number in range(1, 17)))


def compose(type_: DataType, items: Sequence[Value]) -> str:
    null = "NULL" if type_.family == "array" else ""
    quoted = (null if item is None else '"' + item.replace("\\", "\\\\").replace('"', '\\"') + '"' for item in items)
    inner = ",".join(quoted)
    if type_.family == "range":
        return f"[{inner})" if items else "empty"
    return f"{{{inner}}}" if type_.family == "array" else f"({inner})"


def literal(value: Value) -> str:
    """A constant of unknown type, which the server reads as whatever its place calls for."""
    if value is None or isinstance(value, Expression):
        return value or "NULL"
    quoted = "'" + value.replace("'", "''") + "'"
    return "E" + quoted.replace("\\", "\\\\") if "\\" in value else quoted
