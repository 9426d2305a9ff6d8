"""App authentication: a signed JWT buys a token, and the token opens only what it was narrowed to."""

import functools
import secrets
import time
from datetime import UTC, datetime

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from app.demo.github.payloads import moment
from app.demo.github.state import BOT, Grant, Json, Refusal, StandInRepository, StandInState

APP_ID = "4242"
INSTALLATION_ID = 7
_LONGEST_JWT_SECONDS = 600
_TOKEN_SECONDS = 3600
_LEVELS = {None: 0, "read": 1, "write": 2}


@functools.cache
def app_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def app_pem() -> str:
    return app_key().private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()).decode()


def require_app(authorization: str) -> None:
    try:
        claims = jwt.decode(
            authorization.removeprefix("Bearer "),
            app_key().public_key(),
            algorithms=["RS256"],
            issuer=APP_ID,
            options={"require": ["iat", "exp"]},
        )
    except jwt.InvalidTokenError:
        raise Refusal(401, "A JSON web token could not be decoded") from None
    if claims["exp"] > time.time() + _LONGEST_JWT_SECONDS:
        raise Refusal(401, "'Expiration time' claim ('exp') is too far in the future")


def mint(state: StandInState, installation: int, scope: Json) -> Json:
    if installation != INSTALLATION_ID:
        raise Refusal(404, "Not Found")
    installed = [repository.id for repository in state.repositories.values()]
    repository_ids = scope.get("repository_ids") or installed
    if not set(repository_ids) <= set(installed):
        raise Refusal(422, "There is at least one repository that does not exist or is not accessible.")
    permissions = scope.get("permissions") or dict(state.app_permissions)
    if any(_LEVELS[level] > _LEVELS[state.app_permissions.get(name)] for name, level in permissions.items()):
        raise Refusal(422, "The permissions requested are not granted to this installation.")
    token = issue_token(state, repository_ids, permissions, BOT)
    expires_at = moment(datetime.fromtimestamp(state.grants[token].expires_at, UTC))
    return {"token": token, "expires_at": expires_at, "permissions": permissions}


def issue_token(state: StandInState, repository_ids: list[int], permissions: dict[str, str], login: str) -> str:
    grant = Grant(repository_ids, dict(permissions), time.time() + _TOKEN_SECONDS, login=login)
    grant.refusals_left = 0 if grant.is_personal else state.young_token_refusals
    # An installation's token has the long form that GitHub has been moving to.
    long_form = f"ghs_{APP_ID}_" + ".".join(secrets.token_urlsafe(128) for _ in range(3))
    token = f"ghp_{secrets.token_hex(18)}" if grant.is_personal else long_form
    state.grants[token] = grant
    return token


def grant_of(state: StandInState, token: str) -> Grant:
    grant = state.grants.get(token)
    if grant is None or grant.revoked or grant.expires_at < time.time():
        raise Refusal(401, "Bad credentials")
    return grant


def require_access(grant: Grant, repository: StandInRepository, level: str, *permissions: str) -> None:
    """Refuses a token that has none of the permissions on the repository."""
    if repository.id not in grant.repository_ids:
        raise Refusal(404, "Not Found")
    held = {"metadata": "read", **grant.permissions}
    if all(_LEVELS[held.get(permission)] < _LEVELS[level] for permission in permissions):
        raise Refusal(403, "Resource not accessible by integration")
