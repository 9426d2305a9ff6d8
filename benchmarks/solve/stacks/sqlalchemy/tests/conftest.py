import os

import pytest
from sqlalchemy import create_engine, inspect, text
from sqlalchemy.orm import Session


@pytest.fixture
def session():
    engine = create_engine(os.environ["DATABASE_URL"])
    tables = set(inspect(engine).get_table_names()) - {"alembic_version"}
    with Session(engine) as session:
        session.execute(text(f"TRUNCATE {', '.join(sorted(tables))} RESTART IDENTITY"))
        session.commit()
        yield session
    engine.dispose()
