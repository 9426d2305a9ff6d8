"""A template's tags are traced and replayed like a function's statements."""

from tests.replay.stacks import DJANGO, FLASK
from tests.support import states, unexamined

PAGE = """\
<ul>{% for book in books %}
  <li>{{ book.title }}</li>
{% endfor %}</ul>
{% if missing %}
  {{ missing }}
{% endif %}
"""
PATH = "shop/templates/books.html"
WITH_DJANGO = {
    **DJANGO,
    PATH: PAGE,
    "settings.py": DJANGO["settings.py"]
    + 'TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]\n',
    "shop/views.py": """\
from django.shortcuts import render
from django.urls import path
from shop.models import Book

urlpatterns = [path("books/", lambda request: render(request, "books.html", {"books": Book.objects.order_by("id")}))]
""",
    "shop/tests.py": DJANGO["shop/tests.py"].partition("    def test_books")[0]
    + '    def test_books(self):\n        self.assertContains(self.client.get("/books/"), "Dune")\n',
}
WITH_JINJA = {
    **FLASK,
    "templates/books.html": PAGE,
    "web.py": FLASK["web.py"].partition('        return "<h1>')[0]
    + '        return flask.render_template("books.html", books=[{"title": title} for (title,) in cursor])\n',
}


def test_a_tag_that_sends_a_query_for_each_row_is_found(review):
    checked = review(WITH_DJANGO, PATH, "<li>", "<li>{% if not book.branch.code %}?{% endif %}", data_sets=8)
    assert [(finding.kind, finding.path, finding.line) for finding in checked.findings] == [("n_plus_one", PATH, 2)]


def test_a_tag_is_examined_only_where_it_was_rendered(review):
    path = "templates/books.html"
    rendered = review(WITH_JINJA, path, "book.title", 'book["title"]', data_sets=12)
    assert (rendered.findings, states(rendered.account())) == ([], {"<template>": "same"})
    unrendered = review(WITH_JINJA, path, "{{ missing }}", "{{ missing.total }}", data_sets=4)
    assert f"No test ran {path}:5" in unexamined(unrendered.account())
