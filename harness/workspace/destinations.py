"""Which hosts a sandboxed command may reach through the proxy."""

import ipaddress
import socket
from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address

import psutil

Address = IPv4Address | IPv6Address

WEB_PORTS = (80, 443)

_CLOSED = {
    "an address of this machine": ("127.0.0.0/8", "0.0.0.0/8", "::/96"),
    # Besides the link-local ranges: Azure's and Oracle's services for their guests. Alibaba's and AWS's are private.
    "a link-local or metadata address": ("169.254.0.0/16", "fe80::/10", "168.63.129.16/32", "192.0.0.0/24"),
    # The worker's queue and databases are its neighbours there, in a compose network or a cluster.
    "on a private network": (
        "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7", "fec0::/10", "64:ff9b:1::/48",
    ),
    "no single host": ("224.0.0.0/3", "ff00::/8"),
}  # fmt: skip
_NETWORKS = [(ipaddress.ip_network(network), why) for why, networks in _CLOSED.items() for network in networks]
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def why_closed(address: Address, own: Collection[Address]) -> str | None:
    """Why the address is refused, or None. Hosts that the operator has named are exempt from this check."""
    if isinstance(address, IPv6Address):
        address = IPv6Address(int(address))  # Without its zone.
        translated = IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    if address in own:
        return "an address of this machine"
    return next((why for network, why in _NETWORKS if address in network), None)


def own_addresses() -> set[Address]:
    found = (each for interface in psutil.net_if_addrs().values() for each in interface)
    families = (socket.AF_INET, socket.AF_INET6)
    return {ipaddress.ip_address(each.address.partition("%")[0]) for each in found if each.family in families}
