import subprocess
import sys

SLOW_TO_IMPORT = {
    "openai",
    "psycopg",
    "clickhouse_connect",
    "sqlglot",
    "genai_prices",
    "harness.evidence",
    "harness.index",
}


def printed_by(program):
    return subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()


def test_a_run_starts_without_what_it_may_never_need():
    steps = (
        f"import {module}; print(*sys.modules)"
        for module in ("app.cli", "harness.agent", "harness.checks.database.migrations")
    )
    for_help, for_a_run, for_postgres = (set(line.split()) for line in printed_by(f"import sys; {'; '.join(steps)}"))
    assert "pydantic" not in for_help
    assert not SLOW_TO_IMPORT & for_a_run
    assert "clickhouse_connect" not in for_postgres


def test_garbage_is_still_collected_once_imports_are_over():
    program = """
import gc, app.startup
app.startup.spare_the_collector()
for _ in range(500_000):
    (cycle := []).append(cycle)
print(gc.get_freeze_count() + len(gc.get_objects()))
"""
    assert int(printed_by(program)[0]) < 200_000
