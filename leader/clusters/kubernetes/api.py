"""Raw JSON requests through the official client, which handles kubeconfig and credentials.

Its typed models are not used: they take a second to import, and reject fields newer than they are.
"""

import contextlib
import functools
import json
import logging
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import urllib3
from kubernetes import config
from kubernetes.client import ApiClient, ApiException, Configuration

from leader.errors import BadInput, Unavailable

Json = dict[str, Any]

CONNECT_SECONDS = 4
READ_SECONDS = 8
POOL_SIZE = 16
PAGE = 250
POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")

# The client shares its copies of embedded keys among all loads, and each of ours removes its own.
_loading = threading.Lock()

logging.getLogger("urllib3").addHandler(logging.NullHandler())


class Refused(Exception):
    """The server understood the request, and said no."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    """Calls raise `Refused`, or `Unavailable` where asking again may work."""

    def __init__(self, context: str | None, namespace: str | None) -> None:
        self.context = context
        self._client, default_namespace = self._load()
        self.namespace = namespace or default_namespace
        self.server = str(self._client.configuration.host)
        self.name = f"the Kubernetes API server at {self.server}"

    def path(self, kind: str, name: str = "") -> str:
        return f"/api/v1/namespaces/{self.namespace}/{kind}{name and '/' + name}"

    def request(self, method: str, path: str, body: Json | None = None, **query: object) -> Json:
        """The query may hold `accept`, a media type."""
        response = self._open(method, path, body, query, READ_SECONDS)
        with self._errors():
            result: Json = json.loads(response.data)
        return result

    def find(self, path: str) -> Json | None:
        try:
            return self.request("GET", path)
        except Refused as refusal:
            if refusal.status == 404:
                return None
            raise

    def pages(self, path: str, **query: object) -> Iterator[Json]:
        query = {**query, "limit": PAGE}
        while True:
            yield (page := self.request("GET", path, None, **query))
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    def items(self, path: str, **query: object) -> Iterator[Json]:
        for page in self.pages(path, **query):
            yield from page["items"] or ()

    def watch(self, path: str, seconds: int, **query: object) -> "Watch":
        query.update(watch="true", allowWatchBookmarks="true", timeoutSeconds=seconds)
        return Watch(self._open("GET", path, None, query, seconds + 5), self._errors)

    def close(self) -> None:
        self._client.rest_client.pool_manager.clear()

    def _open(
        self, method: str, path: str, body: Json | None, query: dict[str, object], seconds: int
    ) -> urllib3.HTTPResponse:
        client, accept = self._client, query.pop("accept", "application/json")
        with self._errors():
            request = client.param_serialize(
                method,
                path,
                query_params=list(query.items()),
                header_params={"Content-Type": "application/json", "Accept": accept},
                body=body,
                auth_settings=["BearerToken"],
            )
            response = client.call_api(
                *request, _request_timeout=(CONNECT_SECONDS, seconds)
            ).response
            if response.status < 300:
                return response  # type: ignore[no-any-return]
            message = _message(response)
        if response.status == 401:
            # The client never reloads a token that the server rejects.
            with contextlib.suppress(BadInput):
                self._client = self._load()[0]
        if response.status in (401, 408, 429) or response.status >= 500:
            raise Unavailable(f"{self.name} answers {response.status}: {message}")
        raise Refused(response.status, message)

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (urllib3.exceptions.HTTPError, ApiException, OSError, ValueError) as error:
            cause: BaseException = error
            while deeper := cause.__cause__ or cause.__context__:
                cause = deeper
            text = getattr(cause, "strerror", None) or str(cause)
            raise Unavailable(f"{self.name} can't be reached: {text}") from None

    def _load(self) -> tuple[ApiClient, str]:
        settings = Configuration()
        files = os.environ.get("KUBECONFIG") or "~/.kube/config"
        configured = any(Path(file).expanduser().is_file() for file in files.split(os.pathsep))
        if not configured and "KUBERNETES_SERVICE_HOST" not in os.environ:
            raise BadInput(f"there is no kubeconfig at {files}: set KUBECONFIG")
        try:
            if configured:
                contexts, current = config.list_kube_config_contexts(files)
                self.context = self.context or current["name"]
                _load_kubeconfig(files, self.context, settings)
                chosen = next(each for each in contexts if each["name"] == self.context)
                namespace = chosen["context"].get("namespace") or "default"
            else:
                config.load_incluster_config(settings)
                namespace = POD_NAMESPACE.read_text().strip()
        except config.ConfigException as error:
            raise BadInput(f"Kubernetes is not configured: {error}") from None
        except Exception as error:  # whatever a damaged file causes; its text may quote a token
            raise BadInput(
                f"the kubeconfig {files} can't be read ({type(error).__name__})"
            ) from None
        settings.retries = False
        settings.connection_pool_maxsize = POOL_SIZE
        return ApiClient(settings), namespace


def _load_kubeconfig(files: str, context: str | None, settings: Configuration) -> None:
    """The client copies embedded keys to temporary files, which a killed leader would leave behind."""
    if sys.platform != "linux":
        config.load_kube_config(files, context, settings, persist_config=False)
        return
    with _loading, tempfile.TemporaryDirectory(prefix="leader-kubeconfig-") as folder:
        config.load_kube_config(
            files, context, settings, persist_config=False, temp_file_path=folder
        )
        for name in ("ssl_ca_cert", "cert_file", "key_file"):
            if (path := getattr(settings, name)) and path.startswith(folder):
                setattr(settings, name, _nameless_file(Path(path).read_bytes()))


@functools.cache
def _nameless_file(content: bytes) -> str:
    """Not a memfd, which conda's Python lacks."""
    with tempfile.TemporaryFile() as file:
        file.write(content)
        return f"/proc/self/fd/{os.dup(file.fileno())}"


class Watch:
    def __init__(self, response: urllib3.HTTPResponse, errors: Any) -> None:
        self._response = response
        self._errors = errors

    def __iter__(self) -> Iterator[Json]:
        with contextlib.closing(self._response), self._errors():
            for line in self._response:
                yield json.loads(line)

    def interrupt(self) -> None:
        with contextlib.suppress(OSError, ValueError, RuntimeError):
            self._response.shutdown()


def _message(response: urllib3.HTTPResponse) -> str:
    try:
        return str(json.loads(response.data)["message"])[:1000]
    except (ValueError, KeyError, TypeError):
        return response.reason or "no reason"
