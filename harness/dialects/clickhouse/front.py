"""ClickHouse's HTTP interface in front of chdb. Runs as a sandboxed child: SOCKET DATA_FOLDER [STATEMENT_LOG]."""

import asyncio
import email.parser
import email.policy
import json
import os
import signal
import sys
import uuid
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from harness.dialects.clickhouse.embedded import EmbeddedServer, ExternalTable, HttpQuery, QueryError

_NOT_SETTINGS = {
    "query", "query_id", "database", "default_format", "user", "password", "quota_key", "role", "session_id",
    "session_timeout", "session_check", "close_session", "buffer_size", "wait_end_of_query", "compress", "decompress",
    "stacktrace", "client_protocol_version", "log_comment",
}  # fmt: skip
_STATUS_BY_CODE = {47: 404, 60: 404, 62: 400, 81: 404, 115: 404, 159: 408, 164: 403, 497: 403}
_MAX_HEADER_BYTES = 2**20


async def answer(request: Request) -> Response:
    embedded: EmbeddedServer = request.app.state.embedded
    if request.method != "POST" and "query" not in request.query_params:
        return PlainTextResponse("Ok.\n")
    try:
        query = await _read_query(request)
        # A client that hangs up cannot be waiting for the answer, so its query need not go on.
        hang_up = asyncio.create_task(_kill_on_hang_up(request, embedded, query))
        try:
            reply = await asyncio.to_thread(embedded.run, query)
        finally:
            hang_up.cancel()
    except QueryError as error:
        headers = {"X-ClickHouse-Exception-Code": str(error.code)}
        return PlainTextResponse(f"{error}\n", _STATUS_BY_CODE.get(error.code, 500), headers)
    headers = {
        "X-ClickHouse-Query-Id": query.id,
        "X-ClickHouse-Timezone": "UTC",
        "X-ClickHouse-Summary": json.dumps({name: str(count) for name, count in reply.summary.items()}),
    }
    if reply.format:
        headers["X-ClickHouse-Format"] = reply.format
    kind = "application/json" if reply.format.startswith("JSON") else "text/plain"
    return Response(reply.body, headers=headers, media_type=kind)


async def _kill_on_hang_up(request: Request, embedded: EmbeddedServer, query: HttpQuery) -> None:
    await request.receive()
    while True:
        await asyncio.to_thread(embedded.kill, query.id)
        await asyncio.sleep(0.2)


async def _read_query(request: Request) -> HttpQuery:
    fields = dict(request.query_params)
    body = _decompress(await request.body(), request.headers.get("content-encoding", "identity"))
    if "1" in (fields.get("compress"), fields.get("decompress")):
        raise QueryError.of(48, "The embedded server offers HTTP compression only, not compress=1 or decompress=1")
    tables = []
    if (kind := request.headers.get("content-type", "")).startswith("multipart/form-data"):
        tables, body = _read_form(kind, body, fields), b""
    settings = {name: value for name, value in fields.items() if name not in _NOT_SETTINGS}
    parameters = {name: settings.pop(name) for name in fields if name.startswith("param_")}
    if request.method != "POST":
        settings.setdefault("readonly", "2")
    return HttpQuery(
        text=b"\n".join(part for part in (fields.get("query", "").encode(), body) if part),
        id=fields.get("query_id") or str(uuid.uuid4()),
        database=fields.get("database") or request.headers.get("x-clickhouse-database"),
        format=request.headers.get("x-clickhouse-format") or fields.get("default_format") or "TabSeparated",
        session=fields.get("session_id"),
        settings=settings,
        parameters={name.removeprefix("param_"): value for name, value in parameters.items()},
        tables=tables,
    )


def _decompress(body: bytes, encoding: str) -> bytes:
    if encoding == "identity":
        return body
    import pyarrow  # type: ignore[import-untyped,unused-ignore]  # It comes with chdb, and is slow to import.

    codec = {"br": "brotli", "deflate": "gzip"}.get(encoding, encoding)
    try:
        return bytes(pyarrow.input_stream(pyarrow.py_buffer(body), compression=codec).read())
    except (ValueError, OSError) as error:
        raise QueryError.of(271, f"Cannot decompress the request: {error}") from error


def _read_form(content_type: str, body: bytes, fields: dict[str, str]) -> list[ExternalTable]:
    """Add the form's values to the fields. Its files are tables, and the fields that describe them are taken out."""
    parser = email.parser.BytesParser(policy=email.policy.HTTP)
    files = {}
    for part in parser.parsebytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body).iter_parts():
        name, content = str(part.get_param("name", header="content-disposition")), part.get_payload(decode=True)
        assert isinstance(content, bytes)
        if part.get_filename():
            files[name] = content
        else:
            fields[name] = content.decode()
    tables = []
    for name, content in files.items():
        numbered = (f"_{n} {kind}" for n, kind in enumerate(fields.pop(f"{name}_types", "").split(","), 1))
        structure = fields.pop(f"{name}_structure", None) or ", ".join(numbered)
        tables.append(ExternalTable(name, structure, fields.pop(f"{name}_format", "TabSeparated"), content))
    return tables


def main(socket: str, data: str, log: str | None = None) -> None:
    app = Starlette(routes=[Route("/{path:path}", answer, methods=["GET", "POST"])])
    app.state.embedded = embedded = EmbeddedServer(Path(data), Path(log) if log else None)
    # uvicorn raises the signal again once it has stopped, and the tables must still be closed after that.
    signal.signal(signal.SIGTERM, lambda *_: None)
    uvicorn.run(
        app, uds=socket, log_level="error", loop="asyncio", http="h11", ws="none", lifespan="off",
        timeout_keep_alive=3600, h11_max_incomplete_event_size=_MAX_HEADER_BYTES,
    )  # fmt: skip
    embedded.close()
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
