"""Proxy and TLS settings. The environment may choose these two, and nothing else."""

import ssl
from contextlib import suppress
from functools import cache
from ipaddress import ip_address
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import truststore

from trials.core.errors import InputError


def proxy_for(url: str) -> str | None:
    """The one that the environment names for this address. A call to this machine never takes one."""
    address = urlsplit(url)
    if is_this_machine(address.hostname or "") or proxy_bypass(address.netloc):
        return None
    proxies = getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    if not proxy:
        return None
    scheme, has_scheme, _ = proxy.partition("://")
    if has_scheme and scheme.lower() not in ("http", "https"):
        variable = f"{address.scheme.upper()}_PROXY" if proxies.get(address.scheme) else "ALL_PROXY"
        raise InputError(
            f"{variable} names a {'SOCKS' if 'socks' in scheme.lower() else 'non-HTTP'} proxy, which the bench cannot "
            f"use. Give an HTTP proxy, unset it, or add {address.hostname} to NO_PROXY."
        )
    return proxy if has_scheme else f"http://{proxy}"


def without_password(proxy: str) -> str:
    """As a trace records it."""
    return proxy.partition("://")[2].rpartition("@")[2].rstrip("/")


def is_this_machine(host: str) -> bool:
    with suppress(ValueError):
        address = ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host.rstrip(".").rpartition(".")[2] == "localhost"


@cache
def trusted_certificates() -> ssl.SSLContext:
    """The system's own."""
    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
