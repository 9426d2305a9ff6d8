"""What a `schema.prisma` declares. It is read here, since Prisma's own comparison needs a downloaded engine."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*"|//.*|[\w@.]+|\S')
_KEYS = {"id": "unique index", "unique": "unique index", "index": "index"}


@dataclass(frozen=True)
class Member:
    """A field, a value of an enum, a setting, or an attribute of the whole block such as `@@index`."""

    line: int
    tokens: Sequence[str]

    @property
    def name(self) -> str:
        return self.tokens[0]

    @property
    def code(self) -> str:
        return " ".join(self.tokens)

    @property
    def type(self) -> str:
        return "".join(self.tokens[1:2])

    @property
    def is_list(self) -> bool:
        return "[" in self.tokens[2:3]

    @property
    def is_optional(self) -> bool:
        return "?" in re.sub(r'"[^"]*"', "", self.code.partition(" @")[0])

    @property
    def in_database(self) -> str:
        return _mapped(self.code, "@map") or self.name

    @property
    def relation(self) -> str:
        """The name that tells it from other relations between the same two models."""
        return _mapped(self.code, "@relation")

    @property
    def key_fields(self) -> list[str]:
        """Those that an attribute lists, as `@@index([a, b(sort: Desc)])` and `@relation(fields: [a])` do."""
        listed = re.search(r"(?:^@@(?:id|unique|index) \(.*?|\bfields : )\[(.*?)\]", self.code)
        return re.findall(r"\w+", re.sub(r"\(.*?\)(?: \))*", "", listed[1])) if listed else []


@dataclass
class Block:
    kind: str
    name: str
    line: int
    members: list[Member] = field(default_factory=list)

    @property
    def fields(self) -> list[Member]:
        return [each for each in self.members if not each.name.startswith("@@")]

    @property
    def attributes(self) -> list[Member]:
        return [each for each in self.members if each.name.startswith("@@")]

    @property
    def in_database(self) -> str:
        return next(filter(None, (_mapped(each.code, "@@map") for each in self.attributes)), self.name)

    def columns_of(self, names: Sequence[str]) -> list[str]:
        columns = {each.name: each.in_database for each in self.fields}
        return [columns.get(name, name) for name in names]


def blocks_in(text: str) -> list[Block]:
    blocks, is_inside = list[Block](), False
    for number, line in enumerate(text.split("\n"), 1):
        tokens = [each for each in _TOKEN.findall(line) if not each.startswith("//")]
        if tokens == ["}"]:
            is_inside = False
        elif is_inside and tokens:
            blocks[-1].members.append(Member(number, tokens))
        elif tokens:
            blocks.append(Block(tokens[0], "".join(tokens[1:2]), number))
            is_inside = tokens[-1] == "{"
    return blocks


def declared_objects(blocks: Sequence[Block]) -> Iterator[str]:
    """Each in the words of `OBJECTS_QUERY`."""
    models = {each.name for each in blocks if each.kind in ("model", "view")}
    has_keys = not any(re.match(r'relationMode = "prisma"', each.code) for block in blocks for each in block.members)
    for block in blocks:
        table = block.in_database
        if block.kind == "enum":
            yield from (f"value {each.in_database} of the enum {table}" for each in block.fields)
        for each in block.members if block.kind == "model" else ():
            columns = ", ".join(block.columns_of(each.key_fields))
            if each.name.startswith("@@"):
                yield from [f"{kind} on {table} ({columns})"] if (kind := _KEYS.get(each.name[2:])) else ()
            elif each.type in models:
                yield from [f"foreign key on {table} ({columns})"] if columns and has_keys else ()
            else:
                # Prisma leaves NOT NULL off a list.
                yield f"column {table}.{each.in_database}{'' if each.is_optional or each.is_list else ' NOT NULL'}"
                yield from (
                    [f"unique index on {table} ({each.in_database})"] if {"@id", "@unique"} & {*each.tokens} else ()
                )


OBJECTS_QUERY = """
WITH own AS (
    SELECT oid, relname FROM pg_class
    WHERE relkind IN ('r', 'p') AND relnamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema')
), keys AS (
    SELECT CASE WHEN indisunique THEN 'unique index' ELSE 'index' END AS kind,
        indrelid AS owner, indkey::int2[] AS numbers
    FROM pg_index
    UNION ALL SELECT 'foreign key', conrelid, conkey FROM pg_constraint WHERE contype = 'f'
)
SELECT format('column %s.%s%s', relname, attname, CASE WHEN attnotnull AND attndims = 0 THEN ' NOT NULL' END)
FROM own JOIN pg_attribute ON attrelid = own.oid WHERE attnum > 0 AND NOT attisdropped
UNION ALL SELECT format('%s on %s (%s)', kind, relname, (
    SELECT string_agg(attname, ', ' ORDER BY place)
    FROM unnest(numbers) WITH ORDINALITY AS key (number, place)
    JOIN pg_attribute ON attrelid = owner AND attnum = number
)) FROM own JOIN keys ON owner = own.oid
UNION ALL SELECT format('value %s of the enum %s', enumlabel, typname)
FROM pg_enum JOIN pg_type ON pg_type.oid = enumtypid
"""


def _mapped(code: str, attribute: str) -> str:
    named = re.search(rf'(?<!@){attribute} \( (?:[^)]*?\bname : )?"([^"]*)"', code)
    return named[1] if named else ""
