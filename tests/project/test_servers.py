"""Projects get the PostgreSQL that they name. The tests that use `conda_forge` download it."""

import pytest

from harness.core.errors import QuerywrightError
from harness.core.settings import Settings
from harness.dialects.installation import Collation, ServerNeeds
from harness.dialects.postgresql.version import postgres_version
from harness.dialects.registry import dialect_of
from harness.review import review_change
from tests.support import commit_all, write_files
from tests.workspace.conda_channel import make_channel

POSTGRES = dialect_of("postgresql")
OWN = postgres_version().partition(".")[0]
OTHER = "17" if OWN == "18" else "18"
ENGLISH = Collation(order="en_US.utf8", characters="en_US.utf8")
SORTED = "SELECT string_agg(x, '' ORDER BY x) FROM unnest('{b,C,a}'::text[]) x"
TESTS = """\
import os, unittest
import psycopg
from shop import listing

class Listing(unittest.TestCase):
    def test_it_is_sorted_as_people_read(self):
        with psycopg.connect(os.environ["DATABASE_URL"]) as connection:
            connection.execute("INSERT INTO items (name, price) VALUES ('b', 5), ('C', 6), ('a', 7)")
            self.assertEqual(listing(connection), [("a",), ("b",), ("C",)])
            connection.rollback()
"""
ON_18 = """CREATE TABLE items (id uuid PRIMARY KEY DEFAULT uuidv7(), name text NOT NULL,
    price int NOT NULL CHECK (price > 0) NOT ENFORCED, doubled bigint GENERATED ALWAYS AS (price * 2::bigint));"""
WITH_VECTORS = """CREATE EXTENSION vector;
CREATE TABLE items (name text NOT NULL, price int NOT NULL, place vector(2) DEFAULT '[1,1]');"""
NEAR = "place <-> '[1,1]' < 2"


def project(image, schema="CREATE TABLE items (name text, price int);", condition="true", env="{}"):
    services = f"{{db: {{image: '{image}', env: {env}}}}}"
    query = f"SELECT name FROM items WHERE {condition} ORDER BY name"
    return {
        ".github/workflows/ci.yml": f"on: push\njobs:\n  test:\n    services: {services}\n"
        "    steps:\n      - run: python -m unittest\n",
        "schema.sql": schema,
        "shop.py": f'def listing(connection):\n    return connection.execute("{query}").fetchall()\n',
        "test_shop.py": TESTS,
    }


def reviewed(folder, before, after):
    return review_change(write_files(commit_all(write_files(folder, before)), after), "HEAD")


@pytest.mark.parametrize(
    ("image", "env", "needs"),
    [
        ("postgres", "{}", ServerNeeds("latest", collation=ENGLISH)),
        ("postgres:16.4-alpine", "{LANG: de_DE.utf8}", ServerNeeds("16", collation=Collation())),
        ("pgvector/pgvector:0.8.0-pg17", "{}", ServerNeeds("17", frozenset({"vector"}), ENGLISH)),
        ("ankane/pgvector:v0.5.1", "{}", ServerNeeds("15", frozenset({"vector"}), ENGLISH)),
        ("postgis/postgis:14-3.3", "{}", ServerNeeds("14", frozenset({"postgis"}), ENGLISH)),
        (
            "postgres:13",
            "{POSTGRES_INITDB_ARGS: --lc-collate=C}",
            ServerNeeds("13", collation=Collation(order="C", characters="en_US.utf8")),
        ),
        (
            "postgres:15",
            """{POSTGRES_INITDB_ARGS: "-E UTF8 --locale 'sv_SE.UTF-8'"}""",
            ServerNeeds("15", collation=Collation(order="sv_SE.UTF-8", characters="sv_SE.UTF-8")),
        ),
        (
            "postgres:17-alpine",
            "{POSTGRES_INITDB_ARGS: --locale-provider=icu --icu-locale=de-DE}",
            ServerNeeds("17", collation=Collation(provider="icu", provider_locale="de-DE")),
        ),
    ],
)
def test_an_image_names_version_extensions_and_collation(detect, image, env, needs):
    assert detect(project(image, env=env)).databases[0].needs == needs


DUMP = "--\n-- PostgreSQL database dump\n--\n\n-- Dumped from database version 16.4 (Debian 16.4-1)\n"
CREATED = (
    "CREATE DATABASE shop WITH TEMPLATE = template0 ENCODING = 'UTF8' LOCALE_PROVIDER = libc LOCALE = 'en_US.utf8';"
)


@pytest.mark.parametrize(
    ("texts", "needs"),
    [
        (
            [DUMP + CREATED, 'create extension if not exists "postgis";'],
            ServerNeeds("16", frozenset({"postgis"}), ENGLISH),
        ),
        (["operations = [VectorExtension()]"], ServerNeeds(extensions=frozenset({"vector"}))),
        ([DUMP + ON_18], ServerNeeds("18")),
        ([DUMP, ON_18], ServerNeeds("16")),
        (["CREATE FUNCTION uuidv7() RETURNS uuid", "id uuid DEFAULT uuidv7() -- (it is not enforced)"], ServerNeeds()),
    ],
)
def test_a_schema_names_them_too(texts, needs):
    assert POSTGRES.needs_of(texts) == needs


@pytest.mark.parametrize(
    ("image", "schema", "condition", "harmless", "wrong"),
    [
        ("postgres:18", ON_18, "price > 0", "doubled > 0", "price > -5"),
        ("pgvector/pgvector:pg18", WITH_VECTORS, NEAR, "2 > l2_distance(place, '[1,1]')", NEAR.replace("->", "=>")),
    ],
    ids=["18", "pgvector"],
)
def test_a_harmless_change_is_clean_and_a_wrong_one_is_caught(
    conda_forge, tmp_path, monkeypatch, image, schema, condition, harmless, wrong
):
    base = project(image, schema, condition)
    result = reviewed(tmp_path / "harmless", base, project(image, schema, harmless))
    assert (result.status, [gap for gap in result.gaps if "needed" in gap]) == ("clean", [])

    # A download would now fail, and so would a schema that had to be built again.
    monkeypatch.setenv("QUERYWRIGHT_CONDA_CHANNEL", (tmp_path / "gone").as_uri())
    monkeypatch.delattr("harness.project.prepared.build_schema")
    monkeypatch.setattr("harness.dialects.postgresql.locales._compile", None)
    result = reviewed(tmp_path / "wrong", base, project(image, schema, wrong))
    assert result.status == "findings" and "INSERT INTO items" in result.findings[0].witness


def test_a_patch_that_brings_an_extension_is_rehearsed_with_it(conda_forge, tmp_path):
    base = {"compose.yml": "services: {db: {image: 'postgres:18'}}", "migrations/1.sql": "CREATE TABLE t (a int);"}
    result = reviewed(tmp_path, base, {"migrations/2.sql": "CREATE EXTENSION vector; ALTER TABLE t ADD b vector(2);"})
    assert result.status == "clean"


@pytest.mark.parametrize(
    ("base", "change"),
    [
        (
            project(f"pgvector/pgvector:pg{OTHER}", WITH_VECTORS, NEAR),
            {"migrations/1.sql": "ALTER TABLE items ADD note text;"},
        ),
        (project(f"pgvector/pgvector:pg{OTHER}"), {"schema.sql": WITH_VECTORS}),
    ],
    ids=["base", "patch"],
)
def test_without_a_network_what_is_missing_is_named_and_nothing_is_blamed(tmp_path, base, change):
    result = reviewed(tmp_path / "repo", base, change)
    assert (result.status, result.findings) == ("incomplete", [])
    assert f"The cache lacks postgresql {OTHER}, pgvector" in " ".join(result.gaps)


@pytest.mark.parametrize(("added", "status"), [("CREATE EXTENSION timescaledb;", "incomplete"), ("", "findings")])
def test_a_patch_is_not_blamed_for_an_extension_that_cannot_be_fetched(tmp_path, added, status):
    base = {"schema.sql": "CREATE TABLE t (at date);"}
    change = {"schema.sql": f"{added} {base['schema.sql']} SELECT create_hypertable('t', 'at');"}
    assert reviewed(tmp_path, base, change).status == status


def test_a_machine_without_postgresql_fetches_one_or_says_what_it_lacks(
    conda_forge, prepared_of, monkeypatch, tmp_path
):
    for module in ("install", "version"):
        monkeypatch.setattr(f"harness.dialects.postgresql.{module}.installed_programs", tuple)
    files = {"schema.sql": "CREATE TABLE items (name text);"}
    with prepared_of(files) as prepared, prepared.test_env(prepared.checkout.base) as test_env:
        assert test_env.run("psql -V; psql -Atc 'SHOW server_version'", 60).output.count("18.") == 2
    offline = {"cache_dir": tmp_path / "cold", "conda_channel": (tmp_path / "gone").as_uri()}
    with pytest.raises(QuerywrightError, match="cache lacks postgresql 18"), prepared_of(files, **offline):
        pass


@pytest.mark.parametrize(("tag", "order"), [(OWN, "abC"), (f"{OWN}-alpine", "Cab")])
def test_this_machines_server_is_used_if_it_fits_and_sorts_as_the_image_does(conda_forge, prepared_of, tag, order):
    with prepared_of(project(f"postgres:{tag}")) as prepared:
        [found] = prepared.probe(prepared.checkout.base, f"{SORTED} UNION ALL SELECT version()", 60)
    assert found.rows[0] == (order,) and postgres_version() in found.rows[1][0]


def test_a_locale_is_provided_on_a_machine_without_its_sources(conda_forge, monkeypatch, tmp_path):
    monkeypatch.setattr("harness.dialects.postgresql.locales.SOURCES", tmp_path)
    asked = ServerNeeds(collation=Collation(order="sv_SE.UTF-8", characters="sv_SE.UTF-8"))
    with POSTGRES.open_database(Settings(), [], asked) as database:
        [found] = database.probe("""SELECT 'a' < 'B', 'z' < 'ä' COLLATE "sv_SE", lower('Ä')""", 60)
    assert found.rows == (("t", "t", "ä"),)


def test_versions_that_a_channel_lacks_are_asked_for_once(tmp_path):
    settings = Settings(conda_channel=make_channel(tmp_path / "channel", {"other 1": {}}), cache_dir=tmp_path / "cache")
    for lookups in (1, 0):
        said = []
        with POSTGRES.install(ServerNeeds("18", frozenset({"postgis"})), settings, said.append) as found:
            assert found.is_substitute and "has no postgresql 18 with postgis" in found.gaps[0]
        assert len(said) == lookups
