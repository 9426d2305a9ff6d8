from typing import Annotated

import typer


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8000,
    worker: Annotated[bool, typer.Option(help="Also run the rounds, rather than only queue them.")] = True,
) -> None:
    """Run the GitHub App: POST /webhook, GET /healthz, GET /metrics.

    It starts a private Redis unless QUERYWRIGHT_REDIS_URL names one.
    """
    from app.service.run import run_server

    run_server(host, port, with_worker=worker)
