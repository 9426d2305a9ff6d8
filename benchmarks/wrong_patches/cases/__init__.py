"""The cases, one module a stack."""

from benchmarks.wrong_patches.cases import clickhouse, django_orm, raw_sql, sqlalchemy_orm

CASES = [*raw_sql.CASES, *django_orm.CASES, *sqlalchemy_orm.CASES, *clickhouse.CASES]
