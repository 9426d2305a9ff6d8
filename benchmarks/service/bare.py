"""The receiver's peer: a Starlette route that reads the body and does one Redis write."""

import os

from redis.asyncio import Redis
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

redis = Redis.from_url(os.environ["QUERYWRIGHT_REDIS_URL"])


async def webhook(request: Request) -> Response:
    await request.body()
    await redis.set(request.headers["x-github-delivery"], 1)
    return Response(status_code=202)


application = Starlette(routes=[Route("/webhook", webhook, methods=["POST"])])
