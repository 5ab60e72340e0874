"""Opens the connections for requests to one URL, for the client and for webhooks."""

import ssl
import urllib.request
from urllib.parse import unquote, urlsplit

import urllib3

from leader.config.settings import LOOPBACK
from leader.errors import BadInput


def proxy_for(server: str) -> str | None:
    """Follow HTTPS_PROXY, HTTP_PROXY and NO_PROXY, except to this machine, as kubectl does."""
    address = urlsplit(server)
    proxy = urllib.request.getproxies().get(address.scheme)
    if not proxy or address.hostname in LOOPBACK or urllib.request.proxy_bypass(address.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def pool_for(server: str, tls: ssl.SSLContext | None = None) -> urllib3.PoolManager:
    if not (proxy := proxy_for(server)):
        return urllib3.PoolManager(retries=False, ssl_context=tls)
    try:
        url = urllib3.util.parse_url(proxy)
        login = urllib3.make_headers(proxy_basic_auth=unquote(url.auth)) if url.auth else None
        return urllib3.ProxyManager(url.url, proxy_headers=login, retries=False, ssl_context=tls)
    except ValueError:
        raise BadInput(
            f"{urlsplit(server).scheme.upper()}_PROXY must be like http://user:password@host:3128"
        ) from None


def root_cause(error: BaseException) -> BaseException:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return error
