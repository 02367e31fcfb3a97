"""The proxy and the certificate authorities that the environment names, as curl and requests read them."""

import os
import ssl
from functools import cache
from pathlib import Path

from yarl import URL

from ragtide.errors import BadInput

LOOPBACK = ("localhost", "127.0.0.1", "::1")
"""These hosts are always called directly, since a proxy could not reach them."""
_BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")


def proxy_for(url: URL) -> URL | None:
    """Return the proxy to reach the URL through, or None to call it directly."""
    if url.host in LOOPBACK:
        return None
    from requests.utils import get_environ_proxies

    proxies = get_environ_proxies(str(url))
    key = url.scheme if url.scheme in proxies else "all"
    if not (address := proxies.get(key)):
        return None
    try:
        proxy = URL(address if "://" in address else f"http://{address}")
    except ValueError:
        proxy = URL()
    if proxy.scheme not in ("http", "https") or not proxy.host:
        # The address is not shown, because it may hold a password.
        raise BadInput(
            f"{key}_proxy: expected an HTTP proxy, as in http://proxy:3128. SOCKS is not supported. "
            f"Set {url.scheme}_proxy to one, or add {url.host} to no_proxy."
        )
    return proxy


def trusted_authorities() -> ssl.SSLContext | None:
    """Return a context that trusts the bundle that the environment names, or None if it names none."""
    if not (variable := next((name for name in _BUNDLE_VARIABLES if os.environ.get(name)), None)):
        return None
    bundle = os.environ[variable]
    try:
        return _context(Path(bundle).absolute())
    except OSError as error:
        raise BadInput(
            f"{variable}: no certificates can be read from {bundle} ({error.strerror}). "
            "Name a PEM file, or unset the variable."
        ) from None


@cache
def _context(bundle: Path) -> ssl.SSLContext:
    if bundle.is_dir():
        return ssl.create_default_context(capath=bundle)
    return ssl.create_default_context(cafile=bundle)
