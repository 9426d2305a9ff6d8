"""A `schema.prisma` against its migrations, through a whole check on a real server."""

import pytest

from harness.checks import registry
from tests.support import states

pytestmark = pytest.mark.usefixtures("node_modules")

MODELS = """\
datasource db {
  provider = "postgresql"
}

enum Role {
  ADMIN
}

model User {
  id    Int      @id // The key.
  role  Role
  tags  String[]
  @@map("users")
}

model Post {
  id       Int    @id
  authorId Int    @map("author_id")
  title    String @default("What? // Yes")
}
"""
START = """\
CREATE TYPE "Role" AS ENUM ('ADMIN');
CREATE TABLE users (id int PRIMARY KEY, role "Role" NOT NULL, tags text[]);
CREATE TABLE "Post" (id int PRIMARY KEY, author_id int NOT NULL, title text NOT NULL);
"""
FILES = {"prisma/schema.prisma": MODELS, "prisma/migrations/1_start/migration.sql": START}


def test_what_the_models_add_is_examined_with_its_migration_and_drift_without(verify_patch, monkeypatch):
    names = ("database.migrations", "database.drift", "database.columns")
    monkeypatch.setattr(registry, "RUNNING", [registry.RegisteredCheck(name) for name in names])
    models = MODELS.replace("  role  Role\n", "  role  Role\n  bio   String?\n  posts Post[]\n  email String @unique\n")
    models = models.replace(
        "  title ",
        "  author User @relation(fields: [authorId], references: [id])\n"
        "  @@index([authorId, id(sort: Desc)])\n  title ",
    )
    patch = {
        "prisma/schema.prisma": models.replace("ADMIN", "ADMIN\n  GUEST"),
        "prisma/migrations/2_bio/migration.sql": "ALTER TABLE users ADD COLUMN bio text;",
    }
    checked = verify_patch(FILES | {"package.json": '{"dependencies": {"pg": "*"}}'}, patch, task="")
    assert {(each.line, each.witness) for each in checked.findings if each.kind == "drift"} == {
        (5, "value GUEST of the enum Role"),
        (15, "column users.email NOT NULL\nunique index on users (email)"),
        (20, "foreign key on Post (author_id)\nindex on Post (author_id, id)"),
    }
    found = states(checked.account())
    assert (found["User.bio"], found["User.posts"], found["User.email"]) == ("new", "unrelated", "differs")
