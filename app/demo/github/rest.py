"""The stand-in's REST API."""

from collections.abc import Callable
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from app.demo.github import auth, payloads
from app.demo.github.state import BOT, Comment, Grant, Issue, Json, Pull, Refusal, Repository, State

_BODY_CHARACTERS = 65_536
_TITLE_CHARACTERS = 256
_PERMISSION_OF_ROLE = {"maintain": "write", "triage": "read"}


@dataclass(frozen=True)
class _Call:
    """A request that is allowed to touch its repository."""

    state: State
    request: Request
    repository: Repository
    body: Json

    @property
    def issue(self) -> Issue:
        if issue := self.repository.issues.get(self.request.path_params["number"]):
            return issue
        raise Refusal(404, "Not Found")

    def text(self, name: str, limit: int) -> str:
        value = str(self.body.get(name) or "")
        if len(value) > limit:
            raise Refusal(422, "Validation Failed", f"{name} is too long (maximum is {limit} characters)")
        return value

    def required_text(self, name: str, limit: int) -> str:
        if not self.text(name, limit).strip():
            raise Refusal(422, "Validation Failed", f"{name} cannot be blank")
        return self.text(name, limit)

    def page(self, items: list[Json]) -> Response:
        query = self.request.query_params
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        link = {"Link": f'<{self.request.url.include_query_params(page=page + 1)}>; rel="next"'}
        return JSONResponse(items[(page - 1) * size : page * size], headers=link if page * size < len(items) else {})

    def pull(self, pull: Pull) -> Json:
        return payloads.pull(self.state.url, self.repository, pull)


def rest_routes(state: State) -> list[Route]:
    async def app(request: Request) -> Response:
        auth.require_app(request.headers.get("authorization", ""))
        return JSONResponse({"id": int(auth.APP_ID), "slug": BOT.removesuffix("[bot]")})

    async def create_token(request: Request) -> Response:
        auth.require_app(request.headers.get("authorization", ""))
        return JSONResponse(auth.mint(state, request.path_params["installation"], await _body(request)), 201)

    async def revoke_token(request: Request) -> Response:
        _grant(state, request).revoked = True
        return Response(status_code=204)

    async def user(request: Request) -> Response:
        _grant(state, request)
        raise Refusal(403, "Resource not accessible by integration")

    return [
        Route("/app", app),
        Route("/app/installations/{installation:int}/access_tokens", create_token, methods=["POST"]),
        Route("/installation/token", revoke_token, methods=["DELETE"]),
        Route("/user", user),
        _route(state, "GET", "", "metadata", _get_repository),
        _route(state, "GET", "/collaborators/{login}/permission", "metadata", _get_permission),
        _route(state, "GET", "/issues/{number:int}", "issues", _get_issue),
        _route(state, "GET", "/issues/{number:int}/comments", "issues", _list_comments),
        _route(state, "POST", "/issues/{number:int}/comments", "issues", _create_comment),
        _route(state, "PATCH", "/issues/comments/{id:int}", "issues", _edit_comment),
        _route(state, "GET", "/pulls", "pull_requests", _list_pulls),
        _route(state, "POST", "/pulls", "pull_requests", _create_pull),
        _route(state, "PATCH", "/pulls/{number:int}", "pull_requests", _edit_pull),
    ]


def _route(state: State, method: str, path: str, permission: str, handle: Callable[[_Call], Response]) -> Route:
    async def endpoint(request: Request) -> Response:
        grant, name = _grant(state, request), "{owner}/{name}".format(**request.path_params)
        repository = state.repository(name)
        auth.require_access(grant, repository, permission, "read" if method == "GET" else "write")
        if name != repository.full_name:
            moved = str(request.url).replace(name, repository.full_name, 1)
            return RedirectResponse(moved, 301 if method == "GET" else 307)
        return handle(_Call(state, request, repository, await _body(request)))

    return Route("/repos/{owner}/{name}" + path, endpoint, methods=[method])


def _grant(state: State, request: Request) -> Grant:
    return auth.grant_of(state, request.headers.get("authorization", "").partition(" ")[2])


async def _body(request: Request) -> Json:
    return dict(await request.json()) if await request.body() else {}


def _get_repository(call: _Call) -> Response:
    return JSONResponse(payloads.repository(call.state.url, call.repository))


def _get_permission(call: _Call) -> Response:
    role = call.repository.roles.get(call.request.path_params["login"], "none")
    return JSONResponse({"permission": _PERMISSION_OF_ROLE.get(role, role), "role_name": role})


def _get_issue(call: _Call) -> Response:
    return JSONResponse(payloads.issue(call.issue))


def _list_comments(call: _Call) -> Response:
    return call.page([payloads.comment(comment) for comment in call.issue.comments])


def _create_comment(call: _Call) -> Response:
    comment = Comment(next(call.state.ids), BOT, [call.required_text("body", _BODY_CHARACTERS)])
    call.issue.comments.append(comment)
    return JSONResponse(payloads.comment(comment), 201)


def _edit_comment(call: _Call) -> Response:
    # As on GitHub, write access is enough to edit anyone's comment.
    for comment in (comment for issue in call.repository.issues.values() for comment in issue.comments):
        if comment.id == call.request.path_params["id"]:
            comment.versions.append(call.required_text("body", _BODY_CHARACTERS))
            return JSONResponse(payloads.comment(comment))
    raise Refusal(404, "Not Found")


def _list_pulls(call: _Call) -> Response:
    query, owner = call.request.query_params, call.repository.full_name.partition("/")[0]
    pulls = [pull for pull in reversed(call.repository.pulls) if query.get("state", "open") in ("all", pull.state)]
    # GitHub ignores a filter that names no owner.
    if ":" in query.get("head", ""):
        pulls = [pull for pull in pulls if f"{owner}:{pull.head}" == query["head"]]
    return call.page([call.pull(pull) for pull in pulls])


def _create_pull(call: _Call) -> Response:
    repository, head, base = call.repository, call.body.get("head", ""), call.body.get("base", "")
    title, body = call.required_text("title", _TITLE_CHARACTERS), call.text("body", _BODY_CHARACTERS)
    draft, branches = bool(call.body.get("draft")), repository.branches
    if head not in branches or base not in branches:
        raise Refusal(422, "Validation Failed", f"{'base' if head in branches else 'head'} is invalid")
    if any((pull.head, pull.base, pull.state) == (head, base, "open") for pull in repository.pulls):
        raise Refusal(422, "Validation Failed", f"A pull request already exists for {head}.")
    if not repository.git("rev-list", "-1", f"{branches[base]}..{branches[head]}"):
        raise Refusal(422, "Validation Failed", f"No commits between {base} and {head}")
    if draft and not repository.allows_drafts:
        raise Refusal(422, "Validation Failed", "Draft pull requests are not supported in this repository.")
    pull = Pull(len(repository.issues) + 1, title, body, BOT, head=head, base=base, draft=draft)
    repository.issues[pull.number] = pull
    return JSONResponse(call.pull(pull), 201)


def _edit_pull(call: _Call) -> Response:
    pull = call.issue
    if not isinstance(pull, Pull):
        raise Refusal(404, "Not Found")
    title, body = call.text("title", _TITLE_CHARACTERS), call.text("body", _BODY_CHARACTERS)
    pull.title, pull.body = title or pull.title, body or pull.body
    return JSONResponse(call.pull(pull))
