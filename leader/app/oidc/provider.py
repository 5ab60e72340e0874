"""Speaks OpenID Connect to the provider, through Authlib.

It raises `Forbidden` where the provider refuses a person, and `Unavailable` for all else, so that
neither an outage nor a wrong setting ends a session.
"""

import contextlib
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import requests
from authlib.integrations.base_client import OAuthError
from authlib.integrations.requests_client import OAuth2Session
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet
from msgspec import Struct

from leader.app.http_pool import proxy_for, root_cause
from leader.app.oidc.people import claim
from leader.config.oidc import Oidc, is_safe_address
from leader.errors import Conflict, Forbidden, Unavailable

TIMEOUT_SECONDS = 5
# The provider's endpoints and keys are read again after this long, so a withdrawn key stops counting.
CACHE_SECONDS = 600
CLOCK_SKEW_SECONDS = 120
ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)]
DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
PENDING = ("authorization_pending", "slow_down")
REFUSALS = (
    "invalid_grant", "access_denied", "expired_token", "authorization_declined", "login_required",
    "interaction_required", "consent_required",
)  # fmt: skip


class Metadata(Struct, frozen=True, kw_only=True):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None
    device_authorization_endpoint: str | None = None
    token_endpoint_auth_methods_supported: tuple[str, ...] = ("client_secret_basic",)


class Grant(Struct, frozen=True, kw_only=True):
    """Holds the tokens that the provider gives for a person."""

    access_token: str
    id_token: str | None = None
    refresh_token: str | None = None


class DeviceCode(Struct, frozen=True, kw_only=True):
    device_code: str
    user_code: str
    verification_uri: str
    verification_uri_complete: str | None = None
    expires_in: int
    interval: int = 5


class StillPending(Exception):
    """Says that a device code is not confirmed yet. Its text is one of `PENDING`."""


class _Discovered(NamedTuple):
    metadata: Metadata
    keys: KeySet
    time: float


class Provider:
    def __init__(self, oidc: Oidc, redirect_uri: str) -> None:
        self._oidc = oidc
        self._redirect_uri = redirect_uri
        self._discovered: _Discovered | None = None

    def authorization_url(self, *, state: str, nonce: str, verifier: str) -> str:
        with self._client(is_device=False) as client:
            url, _ = client.create_authorization_url(
                self._discover().metadata.authorization_endpoint,
                state=state,
                nonce=nonce,
                code_verifier=verifier,
                scope=" ".join(self._oidc.scopes),
                redirect_uri=self._redirect_uri,
                **self._oidc.auth_params,
            )
        return str(url)

    def redeem_code(self, code: str, verifier: str) -> Grant:
        return self._grant(
            "authorization_code",
            is_device=False,
            code=code,
            code_verifier=verifier,
            redirect_uri=self._redirect_uri,
        )

    def new_device_code(self) -> DeviceCode:
        if not (endpoint := self._discover().metadata.device_authorization_endpoint):
            raise Conflict("the sign-in provider has no device flow: use a token")
        with self._client(is_device=True) as client:
            login: Any = client.client_auth(client.token_endpoint_auth_method)
            response = client.post(
                endpoint,
                data={"client_id": client.client_id, "scope": " ".join(self._oidc.scopes)},
                auth=login,
            )
            if "error" in (answer := response.json()):
                raise OAuthError(answer["error"], answer.get("error_description"))
            # Google names this field differently.
            answer.setdefault("verification_uri", answer.get("verification_url"))
            return msgspec.convert(answer, DeviceCode, strict=False)

    def redeem_device_code(self, device_code: str) -> Grant:
        return self._grant(DEVICE_GRANT, is_device=True, device_code=device_code)

    def refresh(self, refresh_token: str, *, is_device: bool) -> Grant:
        return self._grant("refresh_token", is_device=is_device, refresh_token=refresh_token)

    def claims(self, grant: Grant, *, is_device: bool, nonce: str | None = None) -> dict[str, Any]:
        """Return the claims of the checked ID token, and from the user info what that lacks."""
        oidc, endpoint = self._oidc, self._discover().metadata.userinfo_endpoint
        with self._client(is_device=is_device) as client:
            found = self._verified(grant, str(client.client_id), nonce) if grant.id_token else {}
            is_whole = all(
                claim(found, n) is not None for n in (oidc.name_claim, oidc.groups_claim)
            )
            if endpoint and not is_whole:
                client.token = {"access_token": grant.access_token, "token_type": "Bearer"}
                (response := client.get(endpoint)).raise_for_status()
                info = msgspec.json.decode(response.content, type=dict[str, Any])
                if found and info.get("sub") != found["sub"]:
                    raise ValueError("its user info is about another person than its ID token")
                found = {**info, **found}
            if "sub" not in found:
                raise ValueError("it gave neither an ID token nor user info")
            return found

    def _verified(self, grant: Grant, client_id: str, nonce: str | None) -> dict[str, Any]:
        assert grant.id_token
        try:
            token = jwt.decode(grant.id_token, self._discover().keys, ALGORITHMS)
        except InvalidKeyIdError:  # the provider has a new key
            self._discovered = None
            token = jwt.decode(grant.id_token, self._discover().keys, ALGORITHMS)
        claims = CodeIDToken(
            token.claims,
            token.header,
            {"iss": {"essential": True, "value": self._discover().metadata.issuer}},
            {"client_id": client_id, "nonce": nonce, "access_token": grant.access_token},
        )
        claims.validate(leeway=CLOCK_SKEW_SECONDS)
        return dict(claims)

    def _grant(self, grant_type: str, *, is_device: bool, **fields: Any) -> Grant:
        endpoint = self._discover().metadata.token_endpoint
        with self._client(is_device=is_device) as client:
            answer = client.fetch_token(endpoint, grant_type=grant_type, **fields)
            grant = msgspec.convert(dict(answer), Grant)
            if not grant.id_token and grant_type != "refresh_token":
                raise ValueError("it gave no ID token")
            return grant

    def _discover(self) -> _Discovered:
        known = self._discovered
        if known and time.monotonic() - known.time < CACHE_SECONDS:
            return known
        issuer = self._oidc.issuer
        with self._calling(requests.Session()) as session:
            text = _get(session, f"{issuer.rstrip('/')}/.well-known/openid-configuration")
            metadata = msgspec.json.decode(text, type=Metadata)
            if metadata.issuer.rstrip("/") != issuer.rstrip("/"):
                raise ValueError(f"it calls itself {metadata.issuer}, and `issuer` must too")
            urls = (each for each in msgspec.structs.astuple(metadata) if isinstance(each, str))
            if unsafe := next((url for url in urls if not is_safe_address(url)), None):
                raise ValueError(f"its endpoint {unsafe} is not HTTPS")
            keys = KeySet.import_key_set(msgspec.json.decode(_get(session, metadata.jwks_uri)))
        self._discovered = known = _Discovered(metadata, keys, time.monotonic())
        return known

    @contextlib.contextmanager
    def _client(self, *, is_device: bool) -> Iterator[OAuth2Session]:
        oidc, offered = self._oidc, self._discover().metadata.token_endpoint_auth_methods_supported
        client_id, secret = oidc.client_id, oidc.client_secret
        if is_device and oidc.device_client_id:
            client_id, secret = oidc.device_client_id, oidc.device_client_secret
        is_basic = "client_secret_basic" in offered
        method = "client_secret_basic" if is_basic else "client_secret_post"
        client = OAuth2Session(
            client_id,
            secret,
            token_endpoint_auth_method=method if secret else "none",
            code_challenge_method="S256",
            default_timeout=TIMEOUT_SECONDS,
        )
        with self._calling(client):
            yield client

    @contextlib.contextmanager
    def _calling(self, session: requests.Session) -> Iterator[requests.Session]:
        """Set a session up, and turn the errors of its use into Leader's."""
        issuer = self._oidc.issuer
        # The environment could add a login from .netrc, or overrule `ca`.
        session.trust_env = False
        session.verify = str(self._oidc.ca) if self._oidc.ca else True
        if proxy := proxy_for(issuer):
            session.proxies = {"all": proxy}
        try:
            with session:
                yield session
        except OAuthError as error:
            if error.error in PENDING:
                raise StillPending(error.error) from None
            said = f"{error.error}: {error.description}" if error.description else error.error
            kind = Forbidden if error.error in REFUSALS else Unavailable
            raise kind(f"the sign-in provider answers {str(said)[:300]}") from None
        except (requests.ConnectionError, requests.Timeout) as error:
            cause = root_cause(error)
            raise Unavailable(f"the sign-in provider {issuer} can't be reached: {cause}") from None
        except (OSError, JoseError, ValueError, KeyError, TypeError, msgspec.DecodeError) as error:
            raise Unavailable(f"the sign-in provider {issuer} can't be used: {error}") from None


def _get(session: requests.Session, url: str) -> bytes:
    (response := session.get(url, timeout=TIMEOUT_SECONDS)).raise_for_status()
    return bytes(response.content)
