"""Provides the cluster `kubernetes`. Its client is slow to import, so each method imports on use."""

import contextlib
import functools
import importlib
import threading
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from leader.adapters.clusters.provider import ClusterProvider
from leader.config.paths import Home
from leader.core.model.state import ExecutionTarget
from leader.errors import BadInput, Unavailable
from leader.ports.checks import Check, CheckResult
from leader.ports.cluster import Cluster
from leader.ports.dialer import Dialer
from leader.ports.garbage import GarbageSearch
from leader.ports.unit_hosts import UnitHosts

if TYPE_CHECKING:
    from leader.adapters.clusters.kubernetes.client.api import Api


class KubernetesProvider(ClusterProvider):
    runs_entry_points = True
    keeps_workspaces = True

    def open_cluster(self, home: Home, pinned: Mapping[str, str]) -> tuple[Cluster, dict[str, str]]:
        from leader.adapters.clusters.kubernetes.cluster import KubernetesCluster
        from leader.adapters.clusters.kubernetes.spark_submit import SubmitSettings

        settings = self.settings
        api = self._api(settings.namespace, pinned.get("context"))
        location = {"namespace": api.namespace}
        if api.context:
            location["context"] = api.context
        cluster = KubernetesCluster(
            api,
            image_for=settings.image_for,
            python_images=self.settings.python_images,
            submitting=SubmitSettings(settings.spark_submitters, settings.spark_find_timeout),
        )
        return cluster, location

    def open_dialer(self, pinned: Mapping[str, str]) -> Dialer:
        from leader.adapters.clusters.kubernetes.port_forward import PortForwardDialer

        return PortForwardDialer(self._api(self.settings.namespace, pinned.get("context")))

    def is_in_reach(self, target: ExecutionTarget) -> bool:
        from leader.adapters.clusters.kubernetes.client.api import ApiError

        try:
            api = self._api_at(target)
            found = api.find(f"/api/v1/namespaces/{api.namespace}")
        except BadInput:
            return False
        except ApiError:
            # Without permission to read namespaces, only their names can be compared.
            return target.settings["namespace"] in self._own_namespaces()
        return found is not None and target.cluster_id in (None, found["metadata"]["uid"])

    def open_unit_hosts(self, target: ExecutionTarget, installation: str) -> UnitHosts:
        from leader.adapters.clusters.kubernetes.unit_hosts import KubernetesUnitHosts

        return KubernetesUnitHosts(
            self._api_at(target), installation, self.settings.python_images[0]
        )

    def find_garbage(
        self, installation: str, targets: list[ExecutionTarget], search: GarbageSearch
    ) -> None:
        """Search the configured namespaces, and those that stored jobs ran in."""
        from leader.adapters.clusters.kubernetes.garbage import search_namespace

        api = self._api(self.settings.namespace)
        used = {name for target in targets if (name := target.settings.get("namespace"))}
        for namespace in sorted(self._own_namespaces() | used):
            try:
                search_namespace(api, namespace, installation, search)
            except Unavailable as error:
                search.problems.append(
                    f"the namespace {namespace} was not searched in full: {error}"
                )

    def checks(self) -> list[Check]:
        from leader.adapters.clusters.kubernetes.doctor import check_cluster

        def run() -> Iterator[CheckResult]:
            return check_cluster(self._api(self.settings.namespace), self.settings)

        advice = "Check KUBECONFIG and `context`: `kubectl get pods` must work with them."
        return [Check("cluster", run, advice)]

    @contextlib.contextmanager
    def warming_up(self) -> Iterator[None]:
        """Import the client, and wait for that, since two threads that import it could clash."""

        def import_client() -> None:
            # The error is raised again where the import is needed.
            with contextlib.suppress(Exception):
                importlib.import_module("leader.adapters.clusters.kubernetes.cluster")

        thread = threading.Thread(target=import_client, daemon=True)
        thread.start()
        yield
        thread.join()

    def _own_namespaces(self) -> set[str]:
        of_teams = (team.namespace for team in self.settings.teams.values() if team.namespace)
        return {self._api(self.settings.namespace).namespace, *of_teams}

    def _api_at(self, target: ExecutionTarget) -> "Api":
        return self._api(target.settings["namespace"], target.settings.get("context"))

    def _api(self, namespace: str | None, pinned_context: str | None = None) -> "Api":
        try:
            return _shared_api(self.settings.context or pinned_context, namespace)
        except BadInput:
            if self.settings.context or not pinned_context:
                raise
            # This machine's kubeconfig has another name for the job's context.
            return _shared_api(None, namespace)


@functools.lru_cache(64)
def _shared_api(context: str | None, namespace: str | None) -> "Api":
    from leader.adapters.clusters.kubernetes.client.api import Api

    return Api(context, namespace)
