"""Task and checkout in, patch and report out.

The names in `__all__` are the public interface. Every submodule is internal and may change.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness.agent import Agent, agent_main
    from harness.core.errors import QuerywrightError
    from harness.core.records import AgentResult, Progress, Question
    from harness.options import AgentOptions

__all__ = ["Agent", "AgentOptions", "AgentResult", "Progress", "QuerywrightError", "Question", "agent_main"]

_HOMES = ("harness.core.errors", "harness.core.records", "harness.options", "harness.agent")


def __getattr__(name: str) -> object:
    """Imported on first use, so that a command which needs no model does not wait for its SDK."""
    if name in __all__:
        return next(getattr(home, name) for home in map(importlib.import_module, _HOMES) if hasattr(home, name))
    raise AttributeError(f"module 'harness' has no attribute {name!r}")
