# From the project's folder: docker build --file deploy/Dockerfile --tag querywright .
ARG BASE=debian:bookworm-slim
FROM $BASE

# Set it to nothing for an image without embedded ClickHouse, which is most of its size.
ARG EXTRAS=clickhouse

WORKDIR /usr/src/querywright
COPY pyproject.toml constraints.txt README.md ./
COPY deploy/install.sh deploy/precompile.py deploy/
COPY docs/findings.md docs/
COPY harness harness
COPY app app

# Debian's Python runs Querywright, and its PostgreSQL serves the projects that name no other. A project that names
# another version, an extension or system packages gets them in the cache, which lies in the home folder below.
# The compiler and the headers are for projects' dependencies, and the locales' sources for their collations.
# All bytecode is written here, since the user below cannot add to it.
RUN UV_NO_CACHE=1 PIP_NO_CACHE_DIR=1 UV_COMPILE_BYTECODE=1 deploy/install.sh --venv /opt/querywright --extras "$EXTRAS" \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        build-essential libpq-dev locales python3-dev \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/querywright querywright

ENV PATH=/opt/querywright/bin:$PATH \
    HOME=/var/lib/querywright \
    QUERYWRIGHT_STATE_DIR=/var/lib/querywright/state
USER querywright
WORKDIR /var/lib/querywright
EXPOSE 8000
ENTRYPOINT ["querywright"]
CMD ["serve", "--host", "0.0.0.0"]
