"""The pytest plugin. It needs no flag, so it also works behind `make test` or a script. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import pytest
from _pytest.reports import CollectReport

from . import collector, reach, watchdog
from .entries import begin_test_body, end_test_body
from .report import OPTIONS, JUnitReport, claim_process, is_selected, need_not_import, repository_path
from .timeline import begin_test, end_test, give_up

_NO_TESTS_COLLECTED = 5

# A test that starts pytest with a path of its own could not import this plugin.
os.environ["PYTEST_PLUGINS"] = os.environ.get("PYTEST_PLUGINS", "").replace(__name__, "").strip(",")


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: Any) -> Iterator[None]:
    early_config.known_args_namespace.no_cov = True
    yield


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: Any) -> Iterator[None]:
    if getattr(config.option, "numprocesses", None):
        if OPTIONS["serial"]:
            config.option.numprocesses = 0
        else:
            give_up()
    yield


def pytest_configure(config: Any) -> None:
    if OPTIONS["replay"] and config.pluginmanager.hasplugin("timeout"):
        config.pluginmanager.unregister(name="timeout")  # A stopped test lasts as long as its replay.
    is_worker = hasattr(config, "workerinput")
    if is_worker or claim_process():
        config.option.maxfail = 0
        config.option.continue_on_collection_errors = True
        config.pluginmanager.register(Selector(config))
        if not is_worker:
            config.pluginmanager.register(OutcomeRecorder(config))


def _file(config: Any, test: str) -> str:
    return repository_path(config.rootdir / test.split("::")[0])


class Selector:
    def __init__(self, config: Any) -> None:
        self._config = config

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Any:
        if type(collector) is not pytest.Module:
            return None
        is_other = need_not_import(_file(self._config, collector.nodeid))
        return CollectReport(collector.nodeid, "passed", None, []) if is_other else None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
        collector.begin_tests()
        reach.begin_test(_file(self._config, item.nodeid))
        watchdog.begin_test()
        yield
        watchdog.end_test()
        reach.end_test(item.nodeid)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        is_own = fixturedef.scope == "function"
        with nullcontext() if is_own else reach.setting_up(for_all=fixturedef.scope not in ("class", "module")):
            yield

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        items[:] = [item for item in items if is_selected(item.nodeid, _file(self._config, item.nodeid))]


class OutcomeRecorder:
    def __init__(self, config: Any) -> None:
        self._config = config
        self._report = JUnitReport()

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._record(report, "failed")

    def pytest_collection_finish(self, session: Any) -> None:
        self._expect([item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._expect(ids)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        begin_test(nodeid)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: Any) -> Iterator[None]:
        begin_test_body(item.nodeid)
        yield
        end_test_body(getattr(item, "funcargs", {}))

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        end_test(nodeid)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.outcome in ("failed", "skipped") or (report.passed and report.when == "call"):
            self._record(report, "xfail" if report.skipped and hasattr(report, "wasxfail") else report.outcome)

    def pytest_sessionfinish(self, session: Any) -> None:
        self._report.write()
        if session.exitstatus == _NO_TESTS_COLLECTED:
            session.exitstatus = 0

    def _expect(self, tests: list[str]) -> None:
        self._report.expect([(test, _file(self._config, test)) for test in tests])

    def _record(self, report: Any, outcome: str) -> None:
        message = report.longreprtext if outcome == "failed" else ""
        self._report.record(report.nodeid, _file(self._config, report.nodeid), outcome, message)
