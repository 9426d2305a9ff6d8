"""A Flask application's migrations are run through it, on our database in place of the one that its settings name."""

import pytest

APPLICATION = """
import flask, flask_migrate, flask_sqlalchemy

db = flask_sqlalchemy.SQLAlchemy()
db.Table("modelled", db.Column("id", db.Integer))

def create_app():
    app = flask.Flask("shop")
    app.config["SQLALCHEMY_DATABASE_URI"] = "sqlite://"
    db.init_app(app)
    flask_migrate.Migrate(app, db)
    return app
"""
ENV = """
from alembic import context
from flask import current_app

with current_app.extensions["migrate"].db.engine.begin() as connection:
    context.configure(connection=connection)
    context.run_migrations()
"""
TABLES = "SELECT string_agg(tablename, ' ' ORDER BY tablename) FROM pg_tables WHERE schemaname = 'public'"


@pytest.mark.parametrize(
    ("first", "table"), [("op.create_table('migrated')", "migrated"), ("op.drop_column('modelled', 'old')", "modelled")]
)
def test_the_tables_come_from_the_revisions_or_else_from_the_models(prepared_of, first, table):
    revision = f"from alembic import op\nrevision = 'a1'\ndown_revision = None\ndef upgrade():\n    {first}"
    files = {
        ".querywright.toml": 'engine = "postgresql"',
        "shop/__init__.py": "",
        "shop/run.py": APPLICATION,
        "shop/tests/conftest.py": "def create_app(): ...",
        "shop/migrations/alembic.ini": "[alembic]\nscript_location = .",
        "shop/migrations/env.py": ENV,
        "shop/migrations/versions/a1.py": revision,
    }
    with prepared_of(files) as prepared:
        assert prepared.gaps == []
        (result,) = prepared.probe(prepared.checkout.base, TABLES, 20)
    assert [list(row) for row in result.rows] == [[f"alembic_version {table}"]]
