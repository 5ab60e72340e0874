"""A broker's URL."""

from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

SCHEMES = {"stomp": 61613, "stomp+ssl": 61614}


class BrokerAddress(NamedTuple):
    host: str
    port: int
    tls: bool = False
    vhost: str = "/"
    user: str | None = None
    password: str | None = None
    ca: str | None = None
    """Certificates in PEM, which are trusted in place of the system's."""

    @classmethod
    def parse(cls, url: str) -> "BrokerAddress":
        """Raises a ValueError that doesn't repeat the URL, which may hold a password."""
        problem = ValueError("must be like stomp://user:password@host:61613, or stomp+ssl://…")
        try:
            parts = urlsplit(url if "://" in url else f"stomp://{url}")
            port = parts.port
        except ValueError:
            raise problem from None
        if parts.scheme not in SCHEMES or not parts.hostname or not parts.hostname.isascii():
            raise problem
        if parts.query or parts.fragment or "@" in parts.path or not unquote(url).isprintable():
            raise problem
        return cls(
            host=parts.hostname,
            port=port or SCHEMES[parts.scheme],
            tls=parts.scheme == "stomp+ssl",
            vhost=unquote(parts.path[1:]) or "/",
            user=None if parts.username is None else unquote(parts.username),
            password=None if parts.password is None else unquote(parts.password),
        )

    def __str__(self) -> str:
        """Without the login."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        vhost = "" if self.vhost == "/" else f"/{quote(self.vhost, safe='')}"
        return f"{'stomp+ssl' if self.tls else 'stomp'}://{host}:{self.port}{vhost}"

    def __repr__(self) -> str:
        return str(self)

    def with_login_of(self, other: "BrokerAddress") -> "BrokerAddress":
        return self._replace(user=other.user, password=other.password)

    def without_login(self) -> "BrokerAddress":
        return self._replace(user=None, password=None)

    def route(self) -> dict[str, Any]:
        return {"broker": self._asdict()}
