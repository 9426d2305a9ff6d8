"""Values for bind parameters: mostly those that the data holds in the columns that they are compared with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random

from harness.evidence.generator.material import Material
from harness.evidence.generator.pools import Clues, Pool
from harness.evidence.generator.tables import DataSet, DataType, Expression, Value
from harness.evidence.generator.values import Compose, candidates

_COUNTS = {"limit", "offset", "fetch"}
_ABOUT_NULL = {"null", "coalesce", "ifnull", "isnull", "nullif"}
# Texts that functions take from a short list, which no generated text would hit.
_ARGUMENTS = {"date_trunc": ["day", "month", "hour"], "date_part": ["day", "year"], "zone": ["UTC", "America/New_York"]}


@dataclass(frozen=True)
class Parameter:
    name: str
    label: str
    type: DataType
    pool: Pool
    columns: frozenset[str]
    nullable: bool
    """NULL is tried only where a query provides for it. Elsewhere no caller would send it."""
    spell: Callable[[Value], str]
    compose: Compose

    def draw(self, data: DataSet, random: Random) -> str:
        if self.nullable and random.random() < 0.25:
            return self.spell(None)
        held = [
            value
            for row in data.rows
            for name, value in row.values.items()
            if name.lower() in self.columns and value is not None and self._fits(row.table.columns[name].type, value)
        ]
        if held and random.random() < 0.75:
            if self.type.family == "array" and held[0][:1] not in ("{", "["):
                return self.spell(self.compose(self.type, random.choices(held, k=random.randint(1, 3))))
            return self.spell(random.choice(held))
        sources = [self.pool.plain[:3], self.pool.plain[:3], self.pool.exact, self.pool.near, self.pool.edges]
        return self.spell(random.choice(random.choice([source for source in sources if source] or [[""]])))

    def _fits(self, column: DataType, value: str) -> bool:
        wanted = self.type.parts[0] if self.type.family == "array" != column.family else self.type
        if isinstance(value, Expression) and wanted is not self.type:
            return False
        return wanted.family == column.family or {wanted.family, column.family} == {"date", "timestamp"}


def describe_parameters(
    labels: Mapping[str, str],
    types: Mapping[str, DataType],
    material: Material,
    compose: Compose,
    spell: Callable[[Value, DataType], str],
) -> Sequence[Parameter]:
    def describe(name: str, type_: DataType) -> Parameter:
        phrases = material.hints.about({f":{name.lower()}"})
        words = {word for phrase in phrases for word in phrase.names}
        columns = compared_columns(name, material)
        clues = Clues(material.hints.about(set(columns)) + phrases, material.hints.spans, material.hints.uses_clock)
        pool = _legal_pool(type_, columns, material) or candidates(type_, clues, 8, compose)
        if words & _COUNTS or (type_.family == "integer" and not columns):
            pool, columns = Pool(["1", "2", "3"], edges=["0", "5"]), frozenset()
        elif type_.family == "text" and (listed := words & _ARGUMENTS.keys()):
            pool, columns = Pool(_ARGUMENTS[min(listed)]), frozenset()
        elif type_.family == "text" and words & {"like", "ilike"}:
            pool = Pool(["a%", "%", "A%"], pool.exact, pool.plain[:3], ["%a%", "_"])
        nullable = bool(words & _ABOUT_NULL) or {"is", "distinct"} <= words
        return Parameter(name, labels[name], type_, pool, columns, nullable, lambda value: spell(value, type_), compose)

    return [describe(name, types[name]) for name in labels]


def _legal_pool(type_: DataType, columns: frozenset[str], material: Material) -> Pool | None:
    """The values of a column beside the parameter, which have passed its domain and its checks."""
    for table, pools in material.pools.items():
        for name, pool in pools.items():
            column = table.columns[name]
            if (
                name.lower() in columns
                and column.type.family == type_.family
                and (column.checks or column.domain_checks)
            ):
                return pool if pool.plain else None
    return None


def compared_columns(parameter: str, material: Material) -> frozenset[str]:
    """The columns that stand beside the parameter."""
    words = {word for phrase in material.hints.about({f":{parameter.lower()}"}) for word in phrase.names}
    return frozenset(name for word in words for name in material.kin.get(word, ()))
