"""Git over HTTP, served by `git http-backend` behind the same tokens as the API."""

import base64
from email.parser import BytesHeaderParser
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from app.demo.github import auth
from app.demo.github.rules import PRE_RECEIVE, WORKFLOW_TIMEOUT, hook_environment, workflow_check_times_out
from app.demo.github.state import SIGNED_FILE, Refusal, StandInRepository, StandInState
from harness.workspace.git import git

_SETTINGS = (
    "uploadpack.allowReachableSHA1InWant=true",
    "uploadpack.allowFilter=true",
    "receive.hideRefs=refs/pull",
    "receive.autogc=false",
)


def create_bare(folder: Path, default_branch: str) -> None:
    (folder / "hooks").mkdir(parents=True)
    git("init", "--quiet", "--bare", "--template=", f"--initial-branch={default_branch}", cwd=folder)
    hook = folder / "hooks/pre-receive"
    hook.write_text(PRE_RECEIVE)
    hook.chmod(0o755)
    (folder / SIGNED_FILE).touch()


def git_route(state: StandInState) -> Route:
    async def endpoint(request: Request) -> Response:
        pushing = "git-receive-pack" in (request.path_params["service"], request.query_params.get("service"))
        try:
            grant = auth.grant_of(state, _token(request))
            if grant.is_too_young():
                raise Refusal(403, "Permission denied.") if pushing else Refusal(404, "Repository not found.")
            repository = state.repository("{owner}/{name}".format(**request.path_params))
            auth.require_access(grant, repository, "write" if pushing else "read", "contents")
        except Refusal as refusal:
            challenge = {"WWW-Authenticate": 'Basic realm="GitHub"'}
            return PlainTextResponse(refusal.body["message"], refusal.status, challenge)
        rules = hook_environment(repository, grant)
        is_branch_push = request.method == "POST" and pushing and b" refs/heads/" in (await request.body())[:200]
        if is_branch_push and workflow_check_times_out(repository):
            rules["PUSH_RULE"] = WORKFLOW_TIMEOUT
        return await run_in_threadpool(_backend, repository, request, await request.body(), rules)

    return Route("/{owner}/{name}.git/{service:path}", endpoint, methods=["GET", "POST"])


def _token(request: Request) -> str:
    basic = request.headers.get("authorization", "").partition(" ")[2]
    user, _, password = base64.b64decode(basic).decode().partition(":")
    return password if user == "x-access-token" else ""


def _backend(repository: StandInRepository, request: Request, body: bytes, rules: dict[str, str]) -> Response:
    env = {
        "GIT_PROJECT_ROOT": str(repository.folder),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
        "PATH_INFO": f"/{request.path_params['service']}",
        "QUERY_STRING": request.url.query,
        "REQUEST_METHOD": request.method,
        "REMOTE_USER": "x-access-token",
        "CONTENT_TYPE": request.headers.get("content-type", ""),
        "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        **rules,
    }
    settings = (f"core.hooksPath={repository.folder / 'hooks'}", *_SETTINGS)
    options = [word for setting in settings for word in ("-c", setting)]
    output = git(*options, "http-backend", cwd=repository.folder, env=env, stdin=body)
    head, _, content = output.partition(b"\r\n\r\n")
    headers = dict(BytesHeaderParser().parsebytes(head).items())
    return Response(content, int(headers.pop("Status", "200").split()[0]), headers)
