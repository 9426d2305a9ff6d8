"""Links that a repository's commands leave lead the checks to none of the host's files."""

import json
from contextlib import ExitStack

from harness.checks.mutation.copies import SharedCopy
from harness.checks.suite.observe import Orders, gather, start_observed
from tests.support import contents, write_files


def test_reports_are_not_read_through_a_link(suites_of, tmp_path):
    host = write_files(
        tmp_path / "host", {"lines": "1 host.py", "a.xml": '<testsuite><testcase name="a"/></testsuite>'}
    )
    workshop = suites_of({"a.py": ""})[0].workshop
    with workshop.bench(workshop.checkout.base) as bench:
        swap = f'rmdir "$QUERYWRIGHT_REPORTS" && ln -s {host} "$QUERYWRIGHT_REPORTS"'
        observed = gather(bench, start_observed(bench, swap, Orders()).finish(60), Orders())
    assert (observed.done.ok, observed.tests, observed.reach.coverage.lines) == (True, None, frozenset())


def test_a_mutant_is_not_written_through_a_link(suites_of, tmp_path):
    host = write_files(tmp_path / "host", {"b.py": "host"})
    steps = [{"run": f"ln -sf ../../../../../../../..{host}/b.py b.py"}, {"run": "python -m unittest"}]
    files = {"a.py": "", "b.py": "", ".github/workflows/ci.yml": json.dumps({"jobs": {"t": {"steps": steps}}})}
    workshop = suites_of(files)[0].workshop
    with ExitStack() as stack:
        copy = SharedCopy(workshop, workshop.checkout.base, stack)
        for path in ("a.py", "b.py"):
            with copy.bench(workshop.checkout.base, path, b"mutant"):
                assert contents(host) == {"b.py": b"host"}
