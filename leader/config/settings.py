"""Declares the settings. Each comes from its flag, else LEADER_<NAME>, else leader.yml, else its default."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from leader.config import cluster_names
from leader.config import setting_readers as read
from leader.config.oidc import Oidc, client_secret, read_oidc
from leader.config.teams import Teams, find_team, read_teams
from leader.definition.parsing import readers
from leader.definition.parsing.diagnostics import DefinitionError, Diagnostics, SourceLocation
from leader.definition.parsing.node import Node
from leader.definition.parsing.readers import Reader
from leader.definition.source.allowlist import SourceRestrictions
from leader.errors import BadInput
from leader.ports.broker_address import BrokerAddress

OFFICIAL_PYTHON = "python:3.13-slim"
OFFICIAL_SPARK = "spark:4.0.1-python3"
LOOPBACK = ("localhost", "127.0.0.1", "::1")
FILE_NAME = "leader.yml"
# These two settings hold action keys, which are applied before a job's own.
PRESETS = ("pod", "defaults")
AS_YAML = (*PRESETS, "pools", "channels", "teams", "oidc")
# A job stores the limit of each pool as a setting whose name begins with this.
PINNED_POOL = "pool."
# The actions of these frameworks take their default image from another setting than `image`.
IMAGE_SETTINGS = {"spark": "spark-image"}


class Setting(NamedTuple):
    """Describes how one setting is read, and how `--help` shows it."""

    read: Reader
    metavar: str
    help: str
    default: str | None = None
    has_flag: bool = True
    """Is false for a secret, since a flag would show in the process list."""
    server_only: bool = False


class Settings(NamedTuple):
    """Holds the value of each setting. The field `max_cpu` is the setting `max-cpu`."""

    given: dict[str, Node]
    """Holds what the user has written, by the setting's name."""
    home: Annotated[Path, Setting(read.folder, "DIR", "Where Leader keeps its state.")]
    zookeeper: Annotated[
        str | None,
        Setting(read.zookeeper, "HOSTS/CHROOT", "Keep jobs in ZooKeeper rather than SQLite."),
    ]
    zookeeper_login: Annotated[
        str | None,
        Setting(read.login, "LOGIN", "The login that the store is locked to.", has_flag=False),
    ]
    zookeeper_former_login: Annotated[
        str | None,
        Setting(read.login, "LOGIN", "The login that `zookeeper-login` replaces.", has_flag=False),
    ]
    zookeeper_ca: Annotated[
        Path | None, Setting(read.folder, "FILE", "Use TLS, and trust this authority.")
    ]
    zookeeper_cert: Annotated[
        Path | None,
        Setting(read.folder, "FILE", "A client certificate, if ZooKeeper asks for one."),
    ]
    zookeeper_key: Annotated[
        Path | None, Setting(read.folder, "FILE", "The private key of `zookeeper-cert`.")
    ]
    storage: Annotated[
        str,
        Setting(read.storage, "DIR|URL", "A folder or s3://BUCKET/PREFIX, for logs and artifacts."),
    ]
    pod_s3_endpoint: Annotated[
        str | None, Setting(read.endpoint, "URL", "The object store, as pods reach it.")
    ]
    cluster: Annotated[
        str,
        Setting(
            read.cluster, "local|docker|kubernetes", "Where actions run.", cluster_names.DEFAULT
        ),
    ]
    context: Annotated[str | None, Setting(readers.text, "NAME", "The kubeconfig's context.")]
    namespace: Annotated[str | None, Setting(read.namespace, "NAME", "The namespace for pods.")]
    broker: Annotated[
        BrokerAddress | None,
        Setting(read.broker_address, "URL", "The STOMP broker that executors report to."),
    ]
    pod_broker: Annotated[
        BrokerAddress | None,
        Setting(read.broker_address, "URL", "The broker as pods reach it, with their login."),
    ]
    broker_ca: Annotated[
        Path | None,
        Setting(read.folder, "FILE", "The authority that signed the broker's certificate."),
    ]
    image: Annotated[
        str,
        Setting(readers.image, "IMAGE", "The image for actions that name none.", OFFICIAL_PYTHON),
    ]
    spark_image: Annotated[
        str,
        Setting(
            readers.image, "IMAGE", "The image for Spark actions that name none.", OFFICIAL_SPARK
        ),
    ]
    executor_image: Annotated[
        str | None,
        Setting(
            readers.image, "IMAGE", "An image whose Python runs the executor in images with none."
        ),
    ]
    max_cpu: Annotated[
        int | None,
        Setting(readers.cpu, "CPU", "The most CPU for one action, in place of the nodes' size."),
    ]
    max_memory: Annotated[
        int | None,
        Setting(
            readers.memory, "SIZE", "The most memory for one action, in place of the nodes' size."
        ),
    ]
    parallelism: Annotated[
        int | None, Setting(readers.whole(1, 100000), "N", "How many actions run at once.")
    ]
    grace_period: Annotated[
        float,
        Setting(read.seconds_within(0, 600), "TIME", "The time from SIGTERM to SIGKILL.", "10s"),
    ]
    session_timeout: Annotated[
        float,
        Setting(
            read.seconds_within(1, 600), "TIME", "How long a silent leader keeps its job.", "10s"
        ),
    ]
    orphan_timeout: Annotated[
        float,
        Setting(
            readers.time_limit, "TIME", "How long an executor waits for a leader or broker.", "1h"
        ),
    ]
    spark_submitters: Annotated[
        int, Setting(readers.whole(1, 100), "N", "How many spark-submits run at once.", "2")
    ]
    spark_find_timeout: Annotated[
        float,
        Setting(
            readers.time_limit, "TIME", "How long a submitted driver may take to appear.", "2m"
        ),
    ]
    spark_leak_retention: Annotated[
        float,
        Setting(
            readers.duration, "TIME", "How long `gc` looks for a driver that never appeared.", "1d"
        ),
    ]
    retention: Annotated[
        float | None,
        Setting(readers.duration, "TIME", "How long `gc` keeps ended jobs. [default: for ever]"),
    ]
    stuck_timeout: Annotated[
        float,
        Setting(readers.time_limit, "TIME", "How long a silent action may hold a unit.", "5m"),
    ]
    pools: Annotated[
        dict[str, int],
        Setting(read.pools, "YAML", "How many actions each pool admits.", has_flag=False),
    ]
    server: Annotated[
        tuple[str, ...],
        Setting(read.servers, "URL", "Work through this server. Separate replicas with commas."),
    ]
    server_ca: Annotated[
        Path | None,
        Setting(read.folder, "FILE", "The authority that signed the server's certificate."),
    ]
    token: Annotated[
        str | None, Setting(read.secret, "TOKEN", "The token for the server.", has_flag=False)
    ]
    max_jobs: Annotated[
        int,
        Setting(
            readers.whole(0, 10000),
            "N",
            "How many jobs this replica starts.",
            "200",
            server_only=True,
        ),
    ]
    max_queue: Annotated[
        int,
        Setting(
            readers.whole(1, 100000), "N", "How many jobs may be queued.", "10000", server_only=True
        ),
    ]
    rate_limit: Annotated[
        int,
        Setting(
            readers.whole(1, 10**6),
            "N",
            "How many requests a token may make each second.",
            "100",
            server_only=True,
        ),
    ]
    sweep_interval: Annotated[
        float,
        Setting(
            readers.time_limit,
            "TIME",
            "The time between garbage collections.",
            "30s",
            server_only=True,
        ),
    ]
    load_retry: Annotated[
        float,
        Setting(
            readers.duration,
            "TIME",
            "How long to keep trying to load a job after a temporary fault.",
            "15m",
            server_only=True,
        ),
    ]
    poll_interval: Annotated[
        float | None,
        Setting(
            read.seconds_within(0.1, 86400),
            "TIME",
            "The time between looks at the pipelines' branches. [default: 1m, or more for many]",
            server_only=True,
        ),
    ]
    git_webhook_secret: Annotated[
        str | None,
        Setting(
            read.secret,
            "SECRET",
            "The secret of the webhooks by which a git host tells of a push.",
            has_flag=False,
            server_only=True,
        ),
    ]
    path_prefix: Annotated[
        str | None,
        Setting(
            read.path_prefix,
            "PATH",
            "Where a proxy puts the server, like /leader.",
            server_only=True,
        ),
    ]
    tls_cert: Annotated[
        Path | None,
        Setting(read.folder, "FILE", "Serve HTTPS, with this certificate chain.", server_only=True),
    ]
    tls_key: Annotated[
        Path | None,
        Setting(read.folder, "FILE", "The private key of `tls-cert`.", server_only=True),
    ]
    allowed_repos: Annotated[
        tuple[str, ...] | None,
        Setting(
            read.text_list,
            "PATTERNS",
            "The repositories that jobs may come from.",
            server_only=True,
        ),
    ]
    allowed_pod: Annotated[
        tuple[str, ...] | None,
        Setting(read.text_list, "FIELDS", "What jobs may put in `pod`.", server_only=True),
    ]
    shell_role: Annotated[
        str,
        Setting(
            read.shell_role,
            "ROLE",
            "Who may open a shell: operator, admin or none.",
            default="operator",
            server_only=True,
        ),
    ]
    allowed_secrets: Annotated[
        tuple[str, ...] | None,
        Setting(read.text_list, "PATTERNS", "The Secrets that jobs may name.", server_only=True),
    ]
    webhook: Annotated[
        str | None,
        Setting(
            read.http_address, "URL", "A URL that is called when each job ends.", server_only=True
        ),
    ]
    webhook_secret: Annotated[
        str | None,
        Setting(
            read.secret,
            "SECRET",
            "The key that signs the webhook's requests.",
            has_flag=False,
            server_only=True,
        ),
    ]
    channels: Annotated[
        dict[str, str],
        Setting(
            read.channels,
            "YAML",
            "The address of each channel that `notify` may name.",
            has_flag=False,
            server_only=True,
        ),
    ]
    public_url: Annotated[
        str | None,
        Setting(
            read.http_address,
            "URL",
            "Where browsers reach the server, for sign-ins and the links in alerts.",
            server_only=True,
        ),
    ]
    teams: Annotated[
        Teams,
        Setting(read_teams, "YAML", "The teams that share it.", has_flag=False, server_only=True),
    ]
    oidc: Annotated[
        Oidc | None,
        Setting(
            read_oidc,
            "YAML",
            "The provider that people sign in with.",
            has_flag=False,
            server_only=True,
        ),
    ]
    oidc_client_secret: Annotated[
        str | None,
        Setting(
            client_secret,
            "SECRET",
            "The `client-secret` of `oidc`.",
            has_flag=False,
            server_only=True,
        ),
    ]
    oidc_device_client_secret: Annotated[
        str | None,
        Setting(
            client_secret,
            "SECRET",
            "The `device-client-secret` of `oidc`.",
            has_flag=False,
            server_only=True,
        ),
    ]

    @classmethod
    def gather(cls, flags: Mapping[str, str | None], environ: Mapping[str, str]) -> "Settings":
        """Read the settings from flags, variables and the settings file, or raise `BadInput`."""
        given = {}
        for name in (*SETTINGS, *PRESETS, "config"):
            variable = "LEADER_" + name.upper().replace("-", "_")
            if flag := flags.get(name):
                given[name] = Node(SourceLocation(f"--{name}"), flag)
            elif environ.get(variable) and name not in flags:
                given[name] = _from_variable(variable, environ[variable], nested=name in AS_YAML)
        if "config" in given:
            from_file = _read_file(read.folder(given["config"]))
        else:
            file = _parse(given).home / FILE_NAME
            from_file = _read_file(file) if os.path.exists(file) else {}
        # A flag with an empty value unsets what the file has.
        return _parse({**{k: v for k, v in from_file.items() if k not in flags}, **given})

    def text(self, name: str) -> str | None:
        """Return a setting as the user wrote it, or None if it has its default."""
        assert name in SETTINGS, name
        node = self.given.get(name)
        return str(node.value) if node else None

    def with_pinned(self, pinned: Mapping[str, str], *, fixed: tuple[str, ...]) -> "Settings":
        """Fill in the settings that a job has stored. For `fixed` names, only the job's value counts."""
        given = {name: node for name, node in self.given.items() if name not in fixed}
        stored = {
            name: Node(SourceLocation(name), text)
            for name, text in pinned.items()
            if name in SETTINGS
        }
        limits = {
            name.removeprefix(PINNED_POOL): limit
            for name, limit in pinned.items()
            if name.startswith(PINNED_POOL)
        }
        place = SourceLocation("pools")
        pools = {name: Node(place, str(limit)) for name, limit in {**limits, **self.pools}.items()}
        return _parse({**stored, **given, "pools": Node(place, pools)})

    def for_team(self, name: str | None) -> "Settings":
        """Return the settings for what a team runs, or raise `BadInput` if there is no such team."""
        if name is None:
            return self
        return _parse({**self.given, **find_team(self.teams, name).overrides})

    def without(self, *names: str) -> "Settings":
        """Return these settings with the named ones back at their defaults."""
        assert SETTINGS.keys() >= set(names), names
        return _parse({name: node for name, node in self.given.items() if name not in names})

    def image_for(self, framework: str) -> str:
        """Return the image for a framework's actions that name none."""
        return self.spark_image if framework in IMAGE_SETTINGS else self.image

    @property
    def python_images(self) -> list[str]:
        """Return the images that may lend their Python to others, in the order to try them."""
        return [self.executor_image] if self.executor_image else [self.image, OFFICIAL_PYTHON]

    @property
    def token_file(self) -> Path:
        """Return the file to which a server writes the token that it makes at its first start."""
        return self.home / "token"

    @property
    def restrictions(self) -> SourceRestrictions:
        """Return what a job's files may not include, and where its submodules may come from."""
        return SourceRestrictions(
            leave_out=(self.home,) if is_bucket(self.storage) else (self.home, Path(self.storage)),
            submodules=self.allowed_repos,
        )

    def presets(self) -> tuple[Node, ...]:
        """Return `pod` and `defaults` as action keys, to apply before a job's own."""
        pod, defaults = map(self.given.get, PRESETS)
        return tuple(filter(None, (pod and Node(pod.place, {"pod": pod}), defaults)))

    def preset(self, key: str, reader: Reader) -> list[Any]:
        """Return the values that the presets give for one action key."""
        found = (readers.mapping(preset).get(key) for preset in self.presets())
        return [reader(node) for node in found if node and not node.is_null]


SETTINGS: dict[str, Setting] = {
    field.replace("_", "-"): annotation.__metadata__[0]
    for field, annotation in Settings.__annotations__.items()
    if field != "given"
}


def is_bucket(storage: str) -> bool:
    return storage.startswith("s3://")


def _parse(given: dict[str, Node]) -> Settings:
    values: dict[str, Any] = {}
    problems = Diagnostics()
    for name, setting in SETTINGS.items():
        node = given.get(name) or (setting.default and Node(SourceLocation(name), setting.default))
        try:
            values[name.replace("-", "_")] = setting.read(node) if node else None
        except DefinitionError as error:
            # A flag or a variable names the setting itself, and a line of the file doesn't.
            problems.add(
                error.place, f"{name}: {error.message}" if error.place.line else error.message
            )
    problems.check()
    values["home"] = values["home"] or _default_home()
    values["storage"] = values["storage"] or str(values["home"] / "storage")
    values["server"] = values["server"] or ()
    values["pools"] = values["pools"] or {}
    values["teams"] = values["teams"] or {}
    values["channels"] = values["channels"] or {}
    if oidc := values["oidc"]:
        values["oidc"] = oidc._replace(
            client_secret=values["oidc_client_secret"] or oidc.client_secret,
            device_client_secret=values["oidc_device_client_secret"] or oidc.device_client_secret,
        )
    return Settings(given=given, **values)


def _default_home() -> Path:
    import platformdirs

    return platformdirs.user_state_path("leader")


def _from_variable(variable: str, text: str, *, nested: bool) -> Node:
    if not nested:
        return Node(SourceLocation(variable), text)
    from leader.definition.parsing import yaml_loader

    try:
        return yaml_loader.parse(os.fsencode(text), variable)
    except DefinitionError as error:
        raise DefinitionError(error.place, _without_values(error.message)) from None


def _read_file(path: Path) -> dict[str, Node]:
    from leader.definition.parsing import yaml_loader

    if not path.is_file():
        raise BadInput(f"there is no settings file at {path}")
    problems = Diagnostics()
    keys: dict[str, Reader] = dict.fromkeys((*SETTINGS, *PRESETS), lambda node: node)
    try:
        found = readers.fields(yaml_loader.read(path, str(path)), keys, problems)
        problems.check()
    except BadInput as error:
        raise BadInput(_without_values(str(error))) from None
    return found


def _without_values(errors: str) -> str:
    """Remove values from error messages, since what YAML takes for a key or tag may be a password."""
    errors = re.sub(r"((?:text|key) ['\"][\w-]*:).*", r"\1…': put a space after the colon", errors)
    return re.sub(r"(the alias \*|: !|^!)\S+", r"\1…", errors)
