"""The App: its registration, its tokens and its webhook's deliveries."""

import json
import secrets
import threading
from contextlib import suppress
from urllib.parse import parse_qs

import httpx
from starlette.datastructures import URL
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from app.demo.github import auth
from app.demo.github.deliveries import DeliveryAttempt
from app.demo.github.payloads import account, moment
from app.demo.github.rest.call import RestCall, found, invalid, route
from app.demo.github.state import BOT, OWNER, Json, StandInState


def _app(state: StandInState) -> Json:
    slug = BOT.removesuffix("[bot]")
    return {
        "id": int(auth.APP_ID),
        "slug": slug,
        "owner": account(state.app_owner),
        "html_url": f"{state.url}/apps/{slug}",
        "permissions": state.app_permissions,
        "events": state.app_events,
    }


def _get_app(call: RestCall) -> Response:
    call.require_app()
    return JSONResponse(_app(call.state))


def _create_token(call: RestCall) -> Response:
    call.require_app()
    return JSONResponse(auth.mint(call.state, call.id, call.body), 201)


def _revoke_token(call: RestCall) -> Response:
    call.grant.revoked = True
    return Response(status_code=204)


def _list_deliveries(call: RestCall) -> Response:
    """Newest first. The cursor is the last id of the page before."""
    call.require_app()
    cursor = float(call.request.query_params.get("cursor", "inf"))
    older = sorted((attempt for attempt in call.state.attempts if attempt.id < cursor), key=lambda item: -item.id)
    page = older[: call.page_size]
    link = call.next_link(cursor=page[-1].id) if len(page) < len(older) else {}
    return JSONResponse([_attempt(attempt) for attempt in page], headers=link)


def _attempt(attempt: DeliveryAttempt) -> Json:
    payload = attempt.delivery.payload
    failure = f"Invalid HTTP Response: {attempt.status}" if attempt.status else "failed to connect to host"
    return {
        "id": attempt.id,
        "guid": attempt.delivery.guid,
        "delivered_at": moment(attempt.at),
        "redelivery": attempt.redelivery,
        "status": "OK" if httpx.codes.is_success(attempt.status) else failure,
        "status_code": attempt.status,
        "event": attempt.delivery.event,
        "action": payload.get("action"),
        "installation_id": (payload.get("installation") or {}).get("id"),
        "repository_id": (payload.get("repository") or {}).get("id"),
    }


def _redeliver(call: RestCall) -> Response:
    call.require_app()
    attempt = found(next((attempt for attempt in call.state.attempts if attempt.id == call.id), None))

    def send() -> None:
        with suppress(httpx.HTTPError):  # The attempt is on record either way.
            attempt.delivery.send(call.state.webhook_url or attempt.url, redelivery=True)

    threading.Thread(target=send, daemon=True).start()
    return JSONResponse({}, 202)


async def _register(request: Request) -> Response:
    """The page that a manifest is posted to, with a person who agrees at once."""
    state: StandInState = request.app.state.github
    manifest = json.loads(parse_qs((await request.body()).decode())["manifest"][0])
    if URL(manifest["hook_attributes"]["url"]).hostname in ("localhost", "127.0.0.1"):
        raise invalid("Hook url is not supported because it isn't reachable over the public Internet")
    code = secrets.token_hex(20)
    state.manifests[code], state.app_owner = manifest, request.path_params.get("organization", OWNER)
    back = URL(manifest["redirect_url"]).include_query_params(code=code, **request.query_params)
    return RedirectResponse(back, 302)


def _convert_manifest(call: RestCall) -> Response:
    manifest = found(call.state.manifests.pop(call.request.path_params["code"], None))
    call.state.app_permissions, call.state.app_events = manifest["default_permissions"], manifest["default_events"]
    keys = {"pem": auth.app_pem(), "webhook_secret": call.state.webhook_secret}
    return JSONResponse({**_app(call.state), **keys}, 201)


PAGES = [
    Route("/settings/apps/new", _register, methods=["POST"]),
    Route("/organizations/{organization}/settings/apps/new", _register, methods=["POST"]),
]
ROUTES = [
    route("GET", "/app", _get_app),
    route("POST", "/app/installations/{id:int}/access_tokens", _create_token),
    route("DELETE", "/installation/token", _revoke_token),
    route("GET", "/app/hook/deliveries", _list_deliveries),
    route("POST", "/app/hook/deliveries/{id:int}/attempts", _redeliver),
    route("POST", "/app-manifests/{code}/conversions", _convert_manifest),
]
