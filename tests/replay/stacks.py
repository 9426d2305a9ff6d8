"""A lending library on each stack that replay can call."""

SCHEMA = """\
CREATE TABLE branches (id serial PRIMARY KEY, name text NOT NULL UNIQUE);
CREATE TABLE books (id serial PRIMARY KEY, branch int NOT NULL REFERENCES branches, title text NOT NULL,
                    copies int NOT NULL CHECK (copies >= 0), due timestamptz, fine numeric(6, 2) NOT NULL DEFAULT 0);
CREATE TABLE loans (id serial PRIMARY KEY, book int NOT NULL REFERENCES books,
                    code uuid NOT NULL DEFAULT gen_random_uuid(), at timestamptz NOT NULL DEFAULT now());
"""
ROWS = "INSERT INTO branches VALUES (1, 'Harbour'); INSERT INTO books VALUES (7, 1, 'Dune', 3, now(), 4)"
_PYTEST = {
    ".querywright.toml": 'test = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest"\nschema = ["schema.sql"]\n',
    "schema.sql": SCHEMA,
}

PSYCOPG = {
    **_PYTEST,
    "desk.py": """\
import datetime, secrets, zoneinfo


def titles(db, branch):
    rows = db.execute("SELECT title FROM books WHERE branch = %s ORDER BY id", [branch]).fetchall()
    return [title for (title,) in rows]


def stock(db, branch):
    return db.execute("SELECT id, copies FROM books WHERE branch = %s AND copies > 0", [branch]).fetchall()


def lend(db, book):
    with db.transaction():
        (copies,) = db.execute("SELECT copies FROM books WHERE id = %s FOR UPDATE", [book]).fetchone()
        db.execute("UPDATE books SET copies = %s WHERE id = %s", [copies - 1, book])
        (code,) = db.execute("INSERT INTO loans (book) VALUES (%s) RETURNING code", [book]).fetchone()
    return f"Your loan is {code}, with the PIN {secrets.randbelow(10000)}. There are {copies - 1} left."


def restock(db, books):
    with db.transaction():
        for book in sorted(books):
            db.execute("UPDATE books SET copies = copies + 1 WHERE id = %s", [book])


def due_today(db):
    zone = zoneinfo.ZoneInfo("Asia/Tokyo")
    today = datetime.datetime.now(zone).date()
    books = db.execute("SELECT id, due FROM books ORDER BY id")
    return [id for id, due in books if due and due.astimezone(zone).date() == today]


def shelf(db):
    with db.transaction():
        db.execute("SELECT set_config('app.branch', '1', true)")
        return db.execute("SELECT title, name FROM books JOIN branches b ON b.id = branch ORDER BY books.id").fetchall()
""",
    "test_desk.py": f"""\
import psycopg, pytest
import desk
from desk import titles


@pytest.fixture
def db():
    with psycopg.connect(autocommit=True) as db, db.transaction(force_rollback=True):
        db.execute("{ROWS}; INSERT INTO books VALUES (8, 1, 'Emma', 1)")
        yield db


def test_titles(db):
    assert "Dune" in titles(db, 1)


def test_the_rest(db):
    assert "2 left" in desk.lend(db, 7)
    desk.restock(db, [7, 8])
    desk.due_today(db)
    assert len(desk.shelf(db)) == 2
""",
}

FLASK = {
    **_PYTEST,
    "web.py": """\
import flask, psycopg2

app = flask.Flask(__name__)
app.secret_key = "test"


@app.get("/books")
def books():
    with psycopg2.connect("") as db, db.cursor() as cursor:
        cursor.execute("SELECT title FROM books WHERE branch = %s ORDER BY id", [flask.session["branch"]])
        return "<h1>Our books</h1>" + "".join(f"<p>{title} is here</p>" for (title,) in cursor)
""",
    "test_web.py": f"""\
import psycopg2, web


def test_books():
    with psycopg2.connect("") as db:
        db.cursor().execute("{ROWS}")
    client = web.app.test_client()
    with client.session_transaction() as session:
        session["branch"] = 1
    assert b"Dune" in client.get("/books").data
""",
}

FASTAPI = {
    **_PYTEST,
    "api.py": """\
import contextlib, asyncpg, fastapi


@contextlib.asynccontextmanager
async def lifespan(app):
    async with asyncpg.create_pool(min_size=1, max_size=3) as app.state.pool:
        yield


app = fastapi.FastAPI(lifespan=lifespan)


@app.post("/books/{book}/loans")
async def lend(book: int):
    async with app.state.pool.acquire() as db, db.transaction():
        copies = await db.fetchval("SELECT copies FROM books WHERE id = $1 FOR UPDATE", book)
        if not copies:
            raise fastapi.HTTPException(409)
        await db.execute("UPDATE books SET copies = $1 WHERE id = $2", copies - 1, book)
    return {"left": copies - 1}
""",
    "test_api.py": f"""\
import psycopg, api
from fastapi.testclient import TestClient


def test_lend():
    psycopg.connect(autocommit=True).execute("{ROWS}")
    with TestClient(api.app) as client:
        assert client.post("/books/7/loans").json() == {{"left": 2}}
""",
}

SQLALCHEMY = {
    **_PYTEST,
    "store.py": """\
from sqlalchemy import orm, select


class Base(orm.DeclarativeBase):
    pass


class Book(Base):
    __tablename__ = "books"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    copies: orm.Mapped[int]


class Store:
    def __init__(self, session):
        self.session = session

    async def take(self, book):
        query = select(Book).where(Book.id == book.id).with_for_update()
        locked = await self.session.scalar(query.execution_options(populate_existing=True))
        locked.copies = max(locked.copies - 1, 0)
        await self.session.commit()
""",
    "test_store.py": f"""\
import asyncio, os, psycopg, store
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine


async def take():
    engine = create_async_engine("postgresql+asyncpg:" + os.environ["DATABASE_URL"].partition(":")[2])
    async with engine.connect() as connection, connection.begin():
        session = AsyncSession(connection, join_transaction_mode="create_savepoint", expire_on_commit=False)
        book = await session.get(store.Book, 7)
        await store.Store(session).take(book)
        assert book.copies == 2


def test_take():
    psycopg.connect(autocommit=True).execute("{ROWS}")
    asyncio.run(take())
""",
}

DJANGO = {
    ".querywright.toml": 'test = "python manage.py test"\nengine = "postgresql"\n',
    "manage.py": """\
import os, sys
from django.core.management import execute_from_command_line

os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
execute_from_command_line(sys.argv)
""",
    "settings.py": """\
SECRET_KEY, ROOT_URLCONF, DEFAULT_AUTO_FIELD = "test", "shop.views", "django.db.models.AutoField"
INSTALLED_APPS = ["django.contrib.sessions", "shop"]
MIDDLEWARE = ["django.contrib.sessions.middleware.SessionMiddleware"]
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres"}}
""",
    "shop/__init__.py": "",
    "shop/models.py": """\
import uuid
from django.db import models


class Branch(models.Model):
    code = models.UUIDField(default=uuid.uuid4, unique=True)


class Book(models.Model):
    branch = models.ForeignKey(Branch, models.CASCADE)
    title = models.TextField()
    state = models.CharField(max_length=9, choices=[("in", "In"), ("out", "Out")])
""",
    "shop/views.py": """\
from django.http import JsonResponse
from django.urls import path
from shop.models import Book


def books(request):
    found = Book.objects.filter(branch__code=request.session["branch"]).filter(state="in").select_related("branch")
    return JsonResponse({"books": [[book.title, book.branch.code] for book in found.order_by("id")]})


urlpatterns = [path("books/", books)]
""",
    "shop/management/commands/remind.py": """\
from django.core.mail import send_mail
from django.core.management import BaseCommand
from shop.models import Book


class Command(BaseCommand):
    def handle(self, **options):
        for book in Book.objects.filter(state="out").order_by("id"):
            send_mail("Reminder", f"Please bring back {book.title}", None, ["reader@example.org"])
""",
    "shop/tests.py": """\
from django.core.management import call_command
from django.test import TestCase
from shop.models import Book, Branch


class Shop(TestCase):
    def setUp(self):
        self.branch = Branch.objects.create()
        self.book = Book.objects.create(branch=self.branch, title="Dune", state="in")

    def test_books(self):
        session = self.client.session
        session["branch"] = str(self.branch.code)
        session.save()
        self.assertContains(self.client.get("/books/"), "Dune")

    def test_remind(self):
        Book.objects.update(state="out")
        call_command("remind")
""",
}
