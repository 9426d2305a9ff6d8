"""Migrations in code, through the project's own tool."""

import pytest

from harness.checks import registry

SETTINGS = """
SECRET_KEY, INSTALLED_APPS, DEFAULT_AUTO_FIELD = "x", ["post"], "django.db.models.AutoField"
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "db", "USER": "me", "HOST": "localhost"}}
"""
MODELS = """\
from django.db import models

class Letter(models.Model):
    street = models.TextField()
    flat = models.TextField(null=True, help_text="Without a migration on the base too")
"""
MIGRATION = """\
from django.db import migrations, models
{}
class Migration(migrations.Migration):
    dependencies = [("post", name) for name in {}]
    operations = [
        {},
    ]
"""
FIELDS = (
    "('id', models.AutoField(primary_key=True)), ('street', models.TextField()), ('flat', models.TextField(null=True))"
)
DJANGO = {
    ".querywright.toml": 'migrate = "python -m django migrate --settings=settings"\n',
    "settings.py": SETTINGS,
    "post/models.py": MODELS,
    "post/migrations/__init__.py": "",
    "post/migrations/0001_first.py": MIGRATION.format("", [], f"migrations.CreateModel('Letter', [{FIELDS}])"),
}
BACKFILL = """
def fill(apps, editor):
    for letter in apps.get_model("post", "Letter").objects.all():
        letter.address = f"{letter.street} {letter.flat}"
        letter.save()
"""


@pytest.fixture(autouse=True)
def only_these_checks(monkeypatch):
    names = ("database.migrations", "database.drift")
    monkeypatch.setattr(registry, "RUNNING", [registry.RegisteredCheck(name) for name in names])


def test_each_of_djangos_migrations_answers_for_its_own_hazards(verify_patch):
    add = "migrations.AddField('letter', 'address', models.TextField(null=True)),\n        migrations.RunPython(fill)"
    require = (
        "migrations.RunSQL('CREATE TABLE log ()', 'DROP TABLE logs'),\n"
        "        migrations.AlterField('letter', 'address', models.TextField())"
    )
    edits = {
        "post/models.py": MODELS + "    address = models.TextField()\n    town = models.TextField()\n",
        "post/migrations/0002_fill.py": MIGRATION.format(BACKFILL, ["0001_first"], add),
        "post/migrations/0003_require.py": MIGRATION.format("", ["0002_fill"], require),
    }
    findings = verify_patch(DJANGO, edits, task="").findings
    # The backfill leaves no NULL, so requiring the column fails on no rows.
    assert {(each.kind, each.path.rpartition("/")[2], each.line) for each in findings} == {
        ("data_loss", "0002_fill.py", 12),
        ("blocks_writes", "0003_require.py", 7),
        ("breaks_callers", "0003_require.py", 7),
        ("rollback", "0003_require.py", 6),
        ("drift", "models.py", 7),
    }


ENV = """
import os, sqlalchemy as sa
from alembic import context
from tables import metadata

with sa.create_engine(os.environ["DATABASE_URL"].replace("://", "+psycopg://", 1)).begin() as connection:
    context.configure(connection=connection, target_metadata=metadata)
    context.run_migrations()
"""
TABLES = "import sqlalchemy as sa\nmetadata = sa.MetaData()\nletters = sa.Table('letters', metadata{})\n"


def test_alembic_is_asked_for_drift_without_a_template_for_revisions(verify_patch):
    files = {
        ".querywright.toml": 'engine = "postgresql"',
        "alembic.ini": "[alembic]\nscript_location = db\nprepend_sys_path = .",
        "tables.py": TABLES.format(""),
        "db/env.py": ENV,
        "db/versions/1.py": "from alembic import op\nrevision = '1'\ndown_revision = None\n"
        "def upgrade():\n    op.create_table('letters')",
    }
    (finding,) = verify_patch(files, {"tables.py": TABLES.format(", sa.Column('town', sa.Text)")}, task="").findings
    assert (finding.kind, finding.path, finding.line) == ("drift", "tables.py", 3)
    assert "op.add_column('letters', sa.Column('town'" in finding.message


def test_an_sql_file_is_rehearsed_beside_a_migration_that_no_command_applies(verify_patch):
    files = {**DJANGO, ".querywright.toml": 'schema = ["db/migrations"]\n'}
    files["db/migrations/001_first.sql"] = "CREATE TABLE letters (id int PRIMARY KEY, flat text);"
    edits = {
        "db/migrations/002_require.sql": "ALTER TABLE letters ALTER flat SET NOT NULL;",
        "post/migrations/0002_same.py": MIGRATION.format("", ["0001_first"], "migrations.RunSQL('SELECT 1')"),
    }
    checked = verify_patch(files, edits, task="")
    assert "fails_on_data" in {each.kind for each in checked.findings}
    assert {each.path: each.state for each in checked.account()}["post/migrations/0002_same.py"] == "unexamined"
