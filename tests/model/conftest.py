import pytest

from harness.core.settings import Settings
from harness.model import client as client_module
from harness.model.client import ModelClient
from tests.support import QUIET


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The pauses between tries, which are noted instead of waited for."""
    taken = []
    monkeypatch.setattr(client_module, "sleep", taken.append)
    return taken


@pytest.fixture
def connect(scripted):
    def start(*replies, **settings):
        model = scripted(other=replies)
        return ModelClient(Settings(**settings), QUIET), model

    return start
