"""Django's views and admin pages are requested where no test does that."""

import pytest

from tests.replay.stacks import DJANGO
from tests.support import states

VIEWS = """\
from django.contrib import admin
from django.http import JsonResponse
from django.shortcuts import get_object_or_404
from django.urls import include, path
from django.views.generic import ListView
from shop.models import Book, Branch


class Shelf(ListView):
    model = Book

    def get_queryset(self):
        return Book.objects.filter(state="in")

    def render_to_response(self, context):
        return JsonResponse({"books": sorted(book.title for book in context["object_list"])})


def stock(request, code):
    branch = get_object_or_404(Branch, code=code)
    return JsonResponse({"count": branch.book_set.filter(state="in").count()})


@admin.register(Book)
class BookAdmin(admin.ModelAdmin):
    list_display = ["title", "place"]
    list_select_related = ["branch"]

    def place(self, book):
        return book.branch.code


inner = [path("shelf/", Shelf.as_view()), path("<uuid:code>/stock/", stock)]
urlpatterns = [path("shop/", include((inner, "shop"))), path("admin/", admin.site.urls)]
"""
SETTINGS = """
INSTALLED_APPS += [f"django.contrib.{name}" for name in ("admin", "auth", "contenttypes", "messages")]
MIDDLEWARE += [
    "django.contrib.auth.middleware.AuthenticationMiddleware", "django.contrib.messages.middleware.MessageMiddleware"
]
_PROCESSORS = [f"django.contrib.{name}.context_processors.{name}" for name in ("auth", "messages")]
TEMPLATES = [{
    "BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True,
    "OPTIONS": {"context_processors": [*_PROCESSORS, "django.template.context_processors.request"]},
}]
"""
SITE = DJANGO | {
    "settings.py": DJANGO["settings.py"] + SETTINGS,
    "shop/views.py": VIEWS,
    "shop/tests.py": DJANGO["shop/tests.py"].partition("    def test_books")[0]
    + "    def test_rows(self):\n        assert Book.objects.count()\n",
}
OVERRIDE = '    def get_queryset(self):\n        return Book.objects.filter(state="in")\n'


@pytest.mark.parametrize(
    ("old", "new", "kind", "call"),
    [
        (OVERRIDE, "", "grain", "`GET /shop/shelf/`"),
        ('book_set.filter(state="in")', "book_set.all()", "values", "/stock/`"),
        ('    list_select_related = ["branch"]\n', "", "n_plus_one", "`GET /admin/shop/book/`"),
    ],
)
def test_a_view_without_a_test_is_requested(review, old, new, kind, call):
    (finding,) = review(SITE, "shop/views.py", old, new, data_sets=12).findings
    assert (finding.kind, call in finding.message) == (kind, True)


def test_a_query_for_each_row_is_found_in_a_table_that_no_test_fills(review):
    tests = SITE["shop/tests.py"].replace("self.book = ", "# ").replace("assert Book", "assert Branch")
    checked = review(
        SITE | {"shop/tests.py": tests}, "shop/views.py", 'list_select_related = ["branch"]', "", data_sets=12
    )
    assert [finding.kind for finding in checked.findings] == ["n_plus_one"]


def test_a_view_that_answers_alike_is_examined(review):
    checked = review(SITE, "shop/views.py", "Book.objects.filter(", "super().get_queryset().filter(", data_sets=12)
    assert (checked.findings, states(checked.account())) == ([], {"Shelf.get_queryset": "same"})
