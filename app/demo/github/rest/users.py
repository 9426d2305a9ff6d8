"""Who a token is, and a repository with what people may do in it."""

from starlette.responses import JSONResponse, Response

from app.demo.github.payloads import account
from app.demo.github.rest.call import RestCall, repository_route, route
from app.demo.github.state import Refusal

_PERMISSION_OF_ROLE = {"maintain": "write", "triage": "read"}


def _get_user(call: RestCall) -> Response:
    if not call.grant.is_personal:
        raise Refusal(403, "Resource not accessible by integration")
    return JSONResponse(account(call.grant.login))


def _get_repository(call: RestCall) -> Response:
    return JSONResponse(call.view.repository())


def _get_permission(call: RestCall) -> Response:
    role = call.repository.roles.get(call.request.path_params["login"], "none")
    return JSONResponse({"permission": _PERMISSION_OF_ROLE.get(role, role), "role_name": role})


ROUTES = [
    route("GET", "/user", _get_user),
    repository_route("GET", "", _get_repository, "metadata"),
    repository_route("GET", "/collaborators/{login}/permission", _get_permission, "metadata"),
]
