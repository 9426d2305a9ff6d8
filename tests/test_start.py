import subprocess
import sys

SLOW_TO_IMPORT = {"openai", "clickhouse_connect", "sqlglot", "genai_prices", "harness.evidence.compare"}


def test_a_run_starts_without_what_it_may_never_need():
    program = "import sys, app.cli; print(*sys.modules); import harness.agent; print(*sys.modules)"
    for_help, for_a_run = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert not {"pydantic", "psycopg"} & set(for_help.split())
    assert not SLOW_TO_IMPORT & set(for_a_run.split())
