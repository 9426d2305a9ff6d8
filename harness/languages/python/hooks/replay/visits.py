"""Requests a Django view that no test does, as if the test that has just ended went on to do so."""

from __future__ import annotations

import inspect
import uuid
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.apps import apps
from django.contrib.auth import get_user_model
from django.test import Client
from django.urls import Resolver404, get_resolver
from django.utils.regex_helper import normalize

from ..seeding import seed
from .arguments import is_django_object
from .interception import intercept, resolve

_MOST_ADDRESSES = 6
# The rows are generated around whatever values the statements hold, so any that the route takes will do.
_PLAIN = ("1", "a", "2031", str(uuid.UUID(int=1)))


def visit(target: str, values: dict[str, Any]) -> None:
    """Only with GET, since nothing tells what a form should hold. `values` are the test's."""
    view, objects = resolve(target)[2], [each for each in values.values() if is_django_object(each)]
    routes = (each for each in _routes(get_resolver().url_patterns, "") if _serves(each[1], view))
    # One without parameters, such as a list's, is the likeliest to answer.
    plainest = sorted(routes, key=lambda route: (route[0].count("("), len(route[0])))
    addresses = [address for pattern, callback in plainest for address in _address(pattern, callback, objects)]
    seed(0)
    client = Client(raise_request_exception=False)
    if apps.is_installed("django.contrib.auth") and apps.is_installed("django.contrib.sessions"):
        client.force_login(_administrator())
    intercept("django.test.client:ClientHandler.__call__")
    for address in addresses[:_MOST_ADDRESSES]:
        client.get(address)


def _administrator() -> Any:
    """The test's first user, who mostly owns its rows. Replay varies that row like any other."""
    model = get_user_model()
    user = model._base_manager.order_by("pk").first() or model._base_manager.create(**{model.USERNAME_FIELD: "a"})
    flags = {"is_active", "is_staff", "is_superuser"} & {field.name for field in model._meta.concrete_fields}
    model._base_manager.filter(pk=user.pk).update(**dict.fromkeys(flags, True))
    return model._base_manager.get(pk=user.pk)


def _routes(patterns: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    """Each one's whole regular expression, and what it calls."""
    for each in patterns:
        pattern = prefix + each.pattern.regex.pattern.lstrip("^")
        yield from _routes(each.url_patterns, pattern) if hasattr(each, "url_patterns") else [(pattern, each.callback)]


def _owner(callback: Any) -> Any:
    """The view's class, or the admin object."""
    return next(filter(None, (getattr(callback, name, None) for name in ("model_admin", "view_class", "cls"))), None)


def _serves(callback: Any, view: Any) -> bool:
    if not inspect.isclass(view):
        return inspect.unwrap(callback) is inspect.unwrap(view)
    owner = _owner(callback)
    return issubclass(owner if inspect.isclass(owner) else type(owner), view)


def _address(pattern: str, callback: Any, objects: list[Any]) -> list[str]:
    """One at most, with the keys of the test's rows as far as those fit."""
    owner = _owner(callback)
    model = getattr(owner, "model", None) or getattr(getattr(owner, "queryset", None), "model", None)
    own = list(model._base_manager.order_by("pk")[:1]) if model else []
    with suppress(NotImplementedError):  # Django cannot turn every expression back into an address.
        for form, names in normalize(pattern):
            stored = {name: value for name in names for value in _keys(name, own, objects)[:1]}
            for filling in ({**dict.fromkeys(names, plain), **known} for known in (stored, {}) for plain in _PLAIN):
                with suppress(Resolver404):
                    if get_resolver().resolve(address := "/" + form % filling).func is callback:
                        return [address]
    return []


def _keys(name: str, own: list[Any], objects: list[Any]) -> list[Any]:
    """Such as an order's key for `order_id`, and any object's `code` for `code`. `own` is of the view's model."""
    named = [each.pk for each in objects if name in (f"{each._meta.model_name}_{key}" for key in ("id", "pk"))]
    field = "id" if name in ("pk", "object_id") else name
    return named + [vars(each)[field] for each in own + objects if vars(each).get(field)]
