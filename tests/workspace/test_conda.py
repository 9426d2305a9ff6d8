import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.core.settings import Settings
from harness.workspace.cache import Cache
from harness.workspace.conda import FetchError, NoSuchPackageError, conda_prefix
from harness.workspace.sandbox import free_port
from tests.workspace.conda_channel import make_channel


@pytest.fixture
def settings(tmp_path):
    packages = {
        "tool 1.5": {"bin/tool": "one"},
        "tool 2.0": {"bin/tool": "two"},
        "helper 1.0": {"lib/helper": "", "bin/.helper-post-link.sh": f"touch {tmp_path}/script-ran"},
    }
    channel = make_channel(tmp_path / "channel", packages, {"tool": ["helper"]})
    return Settings(cache_dir=tmp_path / "cache", conda_channel=channel)


def fetch(specs, settings, progress=lambda _: None):
    with conda_prefix(specs, settings, progress) as prefix:
        return prefix


def test_the_named_version_comes_with_what_it_needs_and_no_script_runs(settings, tmp_path):
    prefix = fetch(["tool 1.*"], settings)
    assert (prefix / "bin/tool").read_text() == "one"
    assert (prefix / "lib/helper").exists()
    assert not (tmp_path / "script-ran").exists()


def fetched(settings):
    return list(Cache(settings.cache_folder).last_uses())


def test_two_runs_fetch_once_and_a_later_one_needs_no_channel(settings, tmp_path):
    said = []
    assert not fetched(settings)
    with ThreadPoolExecutor() as pool:
        [prefix] = set(pool.map(lambda _: fetch(["tool 2.*"], settings, said.append), range(2)))
    shutil.rmtree(tmp_path / "channel")
    assert fetch(["tool 2.*"], settings, said.append) == prefix
    assert fetched(settings) == [prefix.name]
    assert said == ["Looking up tool 2 on conda-forge", "Downloading tool 2 (0 MB), which happens once"]


def test_without_a_network_the_message_names_the_packages_and_no_secret(settings):
    mirror = f"http://me:hunter2@127.0.0.1:{free_port()}/t/s3cret/conda-forge"
    with pytest.raises(FetchError, match=r"lacks tool 2, helper, which.*QUERYWRIGHT_CONDA_CHANNEL") as caught:
        fetch(["tool 2.*", "helper"], Settings(cache_dir=settings.cache_dir, conda_channel=mirror))
    assert "hunter2" not in str(caught.value) and "s3cret" not in str(caught.value)
    assert not fetched(settings)


def test_the_users_proxy_is_asked(settings, monkeypatch):
    requests = []

    def refuse(listener):
        with listener, listener.accept()[0] as connection:
            requests.append(connection.recv(1000))
            connection.sendall(b"HTTP/1.1 403 Forbidden\r\n\r\n")

    listener, mirror = socket.create_server(("127.0.0.1", 0)), f"127.0.0.1:{free_port()}"
    for name in ("NO_PROXY", "no_proxy", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{listener.getsockname()[1]}")
    threading.Thread(target=refuse, args=[listener], daemon=True).start()
    with pytest.raises(FetchError):
        fetch(["tool"], Settings(cache_dir=settings.cache_dir, conda_channel=f"https://{mirror}/conda-forge"))
    assert requests[0].startswith(f"CONNECT {mirror}".encode())


@pytest.mark.parametrize("spec", ["tool 3.*", "other::tool", "tool[channel=other]", "file:///tool-1-0.conda"])
def test_nothing_but_the_channels_own_packages_can_be_asked_for(settings, spec):
    with pytest.raises(NoSuchPackageError, match="tool"):
        fetch([spec], settings)
