"""Every connection here goes to a listener of the test's own. Other addresses meet only the rule, as a function."""

import socket
from ipaddress import ip_address

import pytest

from harness.core.errors import QuerywrightError
from harness.workspace.destinations import own_addresses, why_closed
from harness.workspace.proxy import Routes, open_proxy
from harness.workspace.upstream import Upstream
from tests.project.servers import Index, Socks, basic, listening, serving, was_called

OWN = {ip_address("203.0.113.7"), ip_address("2001:db8::7")}
GET = "GET {} HTTP/1.1\r\nHost: other.example\r\n\r\n"
CONNECT = "CONNECT {} HTTP/1.1\r\n\r\n"


@pytest.mark.parametrize(
    ("addresses", "why"),
    [
        ("127.0.0.1 127.8.8.8 0.0.0.0 ::1 :: ::ffff:127.0.0.1 2002:7f00:1::", "an address of this machine"),
        ("203.0.113.7 ::ffff:203.0.113.7 2001:db8::7 2001:db8::7%eth0", "an address of this machine"),
        ("169.254.169.254 fe80::1%eth0 ::ffff:169.254.170.2 64:ff9b::a9fe:a9fe", "a link-local or metadata address"),
        ("168.63.129.16 192.0.0.192", "a link-local or metadata address"),
        ("10.1.2.3 172.18.0.2 192.168.1.1 100.100.100.200 fd00:ec2::254", "on a private network"),
        ("224.0.0.1 255.255.255.255 ff02::1", "no single host"),
        ("203.0.113.8 172.32.0.1 2001:db8::8 64:ff9b::cb00:7108", None),
    ],
)
def test_the_rule_for_addresses(addresses, why):
    assert {why_closed(ip_address(address), OWN) for address in addresses.split()} == {why}


def test_the_machines_own_addresses_are_read_from_its_interfaces():
    assert ip_address("127.0.0.1") in own_addresses()


@pytest.fixture
def names(monkeypatch):
    """Answers for names, in place of DNS. Any other name is unknown."""
    known, resolve = {"127.0.0.1": "127.0.0.1"}, socket.getaddrinfo

    def look_up(host, *arguments, **options):
        if host not in known:
            raise socket.gaierror(socket.EAI_NONAME, "unknown name")
        return resolve(known[host], *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return known


def ask(proxy, request, in_tunnel=None):
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connection.connect(str(proxy.socket))
        connection.sendall(request.encode())
        if in_tunnel:
            assert b" 200 " in replies.readline() + replies.readline()
            connection.sendall(in_tunnel.encode())
        return replies.read().decode()


def through(url, **routes):
    return open_proxy(Routes(upstreams=dict.fromkeys(("http", "https"), Upstream.at(url)), **routes))


@pytest.mark.parametrize("host", ["127.0.0.1", "disguised.example"])
@pytest.mark.parametrize("form", [CONNECT, GET.format("http://{}/")])
def test_a_service_of_this_machine_is_refused_under_any_name(names, host, form):
    names["disguised.example"] = "127.0.0.1"
    with listening() as service, serving() as upstream:
        place = f"{host}:{service.getsockname()[1]}"
        for opening in (open_proxy(Routes()), through(f"http://{upstream.place}")):
            with opening as proxy:
                assert " 403 " in ask(proxy, form.format(place))
            assert proxy.refused == {place: "an address of this machine"}
        assert (was_called(service), upstream.requests) == (False, [])


def test_a_named_host_is_reached_on_its_own_port_only():
    with serving() as index, listening() as service, open_proxy(Routes([index.server_address])) as proxy:
        assert "ourlib" in ask(proxy, GET.format(f"http://{index.place}/simple/?a=1"))
        assert "ourlib" in ask(proxy, CONNECT.format(index.place), "GET /inner HTTP/1.0\r\n\r\n")
        assert " 403 " in ask(proxy, CONNECT.format(f"127.0.0.1:{service.getsockname()[1]}"))
    assert [line for line, _ in index.requests] == ["GET /simple/?a=1 HTTP/1.1", "GET /inner HTTP/1.0"]
    assert index.requests[0][1]["Host"] == index.place


def test_a_public_host_is_reached_at_the_address_that_was_checked(names, monkeypatch):
    def passes_for_public_once(address, own):
        del names["public.example"]

    with serving() as index, open_proxy(Routes()) as proxy:
        names["public.example"], port = "127.0.0.1", index.server_address[1]
        monkeypatch.setattr("harness.workspace.proxy.why_closed", passes_for_public_once)
        monkeypatch.setattr("harness.workspace.proxy.WEB_PORTS", [port])
        assert "ourlib" in ask(proxy, GET.format(f"http://public.example:{port}/"))


def test_the_operators_proxy_gets_its_login_and_only_checked_requests(names):
    with serving() as upstream, through(f"http://me:p%40ss@{upstream.place}") as proxy:
        smuggled = GET.format("http://index.example/simple/") + GET.format("http://unchecked.example/")
        assert ask(proxy, smuggled).count("200 OK") == 1
        assert "ourlib" in ask(proxy, CONNECT.format("index.example:443"), "GET /inner HTTP/1.0\r\n\r\n")
        assert " 403 " in ask(proxy, CONNECT.format("index.example:6379"))
        assert " 403 " in ask(proxy, CONNECT.format(upstream.place))
        for own_name in ("queue", "app.localhost", "metadata.internal"):
            assert " 502 " in ask(proxy, CONNECT.format(f"{own_name}:443"))
    assert [(line, headers["Proxy-Authorization"]) for line, headers in upstream.requests] == [
        ("GET http://index.example/simple/ HTTP/1.1", basic("me:p@ss")),
        ("CONNECT index.example:443 HTTP/1.1", basic("me:p@ss")),
        ("GET /inner HTTP/1.0", None),
    ]


def test_a_socks_proxy_serves_too(names):
    with serving(Socks) as upstream, through(f"socks5h://me:secret@{upstream.place}") as proxy:
        assert "ourlib" in ask(proxy, GET.format("http://index.example/simple/"))
    assert upstream.requests[0] == ("SOCKS index.example:80", b"me:secret")


@pytest.mark.parametrize("no_proxy", ["127.0.0.1", "*", "other.example, 127.0.0.0/8"])
def test_no_proxy_is_honoured(no_proxy):
    with (
        serving(Index) as index,
        serving() as upstream,
        through(f"http://{upstream.place}", named=[index.server_address], no_proxy=no_proxy) as proxy,
    ):
        assert "ourlib" in ask(proxy, GET.format(f"http://{index.place}/"))
    assert (len(index.requests), upstream.requests) == (1, [])


@pytest.mark.parametrize("request_", [GET.format("/relative"), GET.format("file:///etc"), CONNECT.format("a:port")])
def test_a_malformed_request_is_refused(request_):
    with open_proxy(Routes()) as proxy:
        assert " 400 " in ask(proxy, request_)


def test_a_proxy_setting_that_is_not_usable_is_named_without_its_password():
    with pytest.raises(QuerywrightError, match="HTTPS_PROXY") as raised:
        Upstream.at("http://me:half/secret@proxy.example")
    assert "half" not in str(raised.value)
