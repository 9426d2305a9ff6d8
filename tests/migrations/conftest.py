import pytest

from harness.dialects.postgresql.schema import load_postgres_schema
from harness.migrations import Migrations, read_migration, read_schema
from harness.migrations.files import DiskFiles
from tests.support import write_files


@pytest.fixture
def migrations(tmp_path):
    return lambda files: Migrations(DiskFiles(write_files(tmp_path, files)))


@pytest.fixture
def sent(tmp_path):
    """The first word of each statement of the first file, as its tool sends them."""

    def read(files):
        file = read_migration(write_files(tmp_path, files) / next(iter(files)))
        return " ".join(statement.outline(1) for statement in file.statements)

    return read


@pytest.fixture
def loaded(tmp_path, postgres):
    """What a query returns once the files have been loaded as a folder."""

    def load(files, query):
        with postgres.scratch_database() as database:
            load_postgres_schema(postgres, database, read_schema([write_files(tmp_path, files)]))
            with postgres.connect(database) as connection:
                return connection.execute(query).fetchall()

    return load
