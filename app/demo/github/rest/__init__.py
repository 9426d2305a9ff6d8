"""The stand-in's API, one module a resource."""

from starlette.routing import Route

from app.demo.github.rest import apps, checks, issues, pulls, reviews, users


def rest_routes() -> list[Route]:
    return [route for resource in (apps, users, issues, pulls, reviews, checks) for route in resource.ROUTES]


def other_routes() -> list[Route]:
    """Those that lie outside the REST API's path."""
    return [users.GRAPHQL, *apps.PAGES]
