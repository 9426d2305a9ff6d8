import importlib
import pkgutil

import harness.checks
from harness.checks import registry
from harness.core.kinds import POLICIES


def test_every_check_is_registered_once():
    modules = [each.name for each in pkgutil.walk_packages(harness.checks.__path__, "harness.checks.")]
    checks = [name for name in modules if callable(getattr(importlib.import_module(name), "check", None))]
    registered = [f"harness.checks.{each.module}" for each in (*registry.READING, *registry.RUNNING)]
    assert sorted(registered) == sorted(checks)


def test_only_a_changed_result_has_the_level_change():
    changes = [kind for kind, policy in POLICIES.items() if policy.level == "change"]
    assert changes == ["grain", "null", "order", "contract", "values", "error"]
