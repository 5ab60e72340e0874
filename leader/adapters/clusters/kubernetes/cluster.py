"""Implements `Cluster` on Kubernetes."""

import contextlib
import functools
import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping

from leader import errors
from leader.adapters.clusters.kubernetes import pod_informer
from leader.adapters.clusters.kubernetes.capacity.snapshot import CapacitySnapshot, recent_snapshot
from leader.adapters.clusters.kubernetes.client.api import Api, ApiError, Json
from leader.adapters.clusters.kubernetes.images.entry_points import EntryPoints
from leader.adapters.clusters.kubernetes.manifests import builders, shell_workspace
from leader.adapters.clusters.kubernetes.manifests.pod_security import PodSecurityFallback
from leader.adapters.clusters.kubernetes.manifests.workspace import claim_name
from leader.adapters.clusters.kubernetes.pod_operations import PodOperations
from leader.adapters.clusters.kubernetes.shared_quota import SharedQuota
from leader.adapters.clusters.kubernetes.spark_submit import SparkSubmitter, SubmitSettings
from leader.adapters.clusters.kubernetes.watcher import Watcher
from leader.adapters.clusters.kubernetes.workspace_claim import WorkspaceClaim
from leader.core.model.effects import CreateContainer, PromoteContainer
from leader.core.model.facts import CleanedUp
from leader.core.model.formatting import show_memory
from leader.core.model.plan import ActionSpec
from leader.core.scheduling.sizing import Capacity
from leader.errors import BadInput, Unavailable
from leader.ports.cluster import JobContext, Post

# A bundle that is too large for a Secret passes through the broker, once for each pod.
MAX_BUNDLE = 256 * 2**20
MAX_PATCHES_CHECKED = 50
CLEAN_UP_SECONDS = 120.0
NO_UID = "00000000-0000-0000-0000-000000000000"


class KubernetesCluster:
    def __init__(
        self,
        api: Api,
        *,
        image_for: Callable[[str], str],
        python_images: list[str],
        submitting: SubmitSettings,
    ) -> None:
        """Take the default image of each framework from `image_for`.

        An image without Python gets a copy from the first of `python_images` that has one.
        """
        self._api = api
        self._security = PodSecurityFallback(api)
        self._dry_run_done: set[str] = set()
        self._image_for = image_for
        self._submitting = submitting
        self._submitter: SparkSubmitter | None = None
        self._python_images = python_images
        self._secret_uid = NO_UID
        self._secret_lock = threading.Lock()
        self._capacities: dict[str, Capacity] = {}
        self._watcher: Watcher | None = None
        self._watching = contextlib.ExitStack()
        self._operations: PodOperations | None = None
        self._quota: SharedQuota | None = None
        self._entry_points = EntryPoints(api)
        self._workspace_released = False

    def identity(self) -> str | None:
        namespace = self._api.namespace
        with self._needing("list pods"):
            self._api.request("GET", self._api.path("pods"), limit=1)
        try:
            found = self._api.find(f"/api/v1/namespaces/{namespace}")
        except ApiError:
            return None
        if not found:
            raise BadInput(f"there is no namespace {namespace!r} on {self._api.name}")
        return str(found["metadata"]["uid"])

    def check(self, context: JobContext, effects: list[CreateContainer]) -> None:
        if context.bundle and (size := context.bundle.stat().st_size) > MAX_BUNDLE:
            raise BadInput(
                f"the job's files take {size // 2**20} MiB zipped, and at most {show_memory(MAX_BUNDLE)} "
                "can be sent to pods: choose a smaller folder with --path, or keep data out of it"
            )
        distinct = {
            json.dumps(effect.spec.patches): effect for effect in effects if effect.spec.patches
        }
        for effect in list(distinct.values())[:MAX_PATCHES_CHECKED]:
            self._check_patch(context, effect)
        self._put_secret(builders.secret(context), dryRun="All")
        if any(context.shares_workspace(effect.spec) for effect in effects):
            WorkspaceClaim(self._api, context).check()
        if context.starts_pods:
            # The other two objects refer to these, which a dry run doesn't create.
            self._grant(
                builders.rbac_objects(context, self._api.namespace, NO_UID)[:2], dryRun="All"
            )

    def capacity(self, spec: ActionSpec) -> Capacity:
        if (key := json.dumps([spec.patches, spec.size.gpus])) not in self._capacities:
            self._capacities[key] = self._snapshot.capacity(
                builders.patched(spec)["spec"], gpus=spec.size.gpus
            )
        return self._capacities[key]

    def describe(self, context: JobContext, effect: CreateContainer) -> Json:
        # Only the API server can tell whether the pod must meet the `restricted` level.
        if (patches := json.dumps(effect.spec.patches)) not in self._dry_run_done:
            self._dry_run_done.add(patches)
            with contextlib.suppress(ApiError):
                self._dry_run_pod(context, effect)
        return self._manifest(context, effect)

    def open(self, context: JobContext, expected: Mapping[str, str], post: Post) -> None:
        self._context = context
        self._post = post
        self._claim = WorkspaceClaim(self._api, context)
        if context.bundle:
            self._snapshot  # noqa: B018 (taken now, because `create` must not block)
            self._put_job_objects()
        self._quota = SharedQuota(
            self._api, context, post, lambda: self._secret_uid, resumed=bool(expected)
        )
        post = self._quota.post
        self._submitter = SparkSubmitter(
            self._api, self._security, self._submitting, post, self._expect
        )
        self._watcher = Watcher(context.slug, expected, self._submitter.post_in_order)
        self._watching.enter_context(
            pod_informer.watching(
                self._api,
                context.installation,
                context.slug,
                self._watcher,
                # A job's start is stored before its first pod is asked for.
                may_have_pods=context.is_resumed or bool(expected),
            )
        )
        self._operations = PodOperations(
            self._api, self._security, self._watcher, self._claim, post
        )

    def create(self, effect: CreateContainer) -> None:
        assert self._operations is not None and self._submitter is not None and self._quota
        self._quota.asked(effect)
        build = functools.partial(self._next_pod, effect)
        if effect.standby:
            self._operations.delay(effect.container)
        if effect.spec.submit_options is None:
            self._operations.create(effect.container, build)
        else:
            self._submitter.submit(effect, build)

    def promote(self, effect: PromoteContainer) -> None:
        assert self._operations is not None
        if annotations := builders.eviction_annotations(effect.spec):
            self._operations.annotate(effect.container, annotations)

    def remove(self, container: str, uid: str | None) -> None:
        assert self._operations is not None and self._submitter is not None
        self._operations.delete(
            container, uid, first=functools.partial(self._submitter.abort, container)
        )

    def release_workspace(self) -> None:
        self._workspace_released = True

    def clean_up(self) -> None:
        assert self._operations is not None
        self._operations.submit("", lambda: self._post(CleanedUp(self._remove_job_objects())))

    def close(self) -> None:
        if self._quota:
            self._quota.close()
        if self._operations and self._submitter:
            self._submitter.close()
            self._operations.close()
        self._watching.close()

    @functools.cached_property
    def _snapshot(self) -> CapacitySnapshot:
        return recent_snapshot(self._api)

    def _expect(self, name: str, uid: str) -> None:
        assert self._watcher is not None
        self._watcher.expect(name, uid)

    def _manifest(
        self, context: JobContext, effect: CreateContainer, entry_point: Json | None = None
    ) -> Json:
        without = self._watcher.images_without_python if self._watcher else set()
        usable = [image for image in self._python_images if image not in without]
        defaults = builders.PodDefaults(
            namespace=self._api.namespace,
            image=self._image_for(effect.spec.framework),
            python_image=(usable or self._python_images)[0],
            secret_uid=self._secret_uid,
            cpu_limit=self._snapshot.cpu_limit(effect.size.millicores),
            restricted=self._security.restricted,
            assigns_users=self._security.assigns_users,
            workspace_node=self._watcher.workspace_node if self._watcher else None,
            entry_point=entry_point,
        )
        manifest = builders.pod_for(context, effect, defaults)
        if owner := self._owner_of_existing_workspace(context):
            shell_workspace.mount(owner, manifest, defaults)
        return manifest

    def _owner_of_existing_workspace(self, context: JobContext) -> JobContext | None:
        if not (owner := context.owner_of_workspace):
            return None
        claim = self._api.find(self._api.path("persistentvolumeclaims", claim_name(owner)))
        return owner if claim and not claim["metadata"].get("deletionTimestamp") else None

    def _dry_run_pod(self, context: JobContext, effect: CreateContainer) -> Json:
        build = functools.partial(self._manifest, context, effect)
        return self._security.create_pod(build, dryRun="All", fieldValidation="Strict")

    def _next_pod(self, effect: CreateContainer) -> Json:
        assert self._watcher is not None
        with self._secret_lock:
            # Pods are deleted with their Secret. If that is what happened, each new pod would be too.
            if self._watcher.deleted_by_others.is_set():
                self._put_job_objects()
                self._watcher.deleted_by_others.clear()
        if self._context.shares_workspace(effect.spec):
            self._claim.ensure()
        manifest = self._manifest(self._context, effect)
        if not effect.spec.entry_point:
            return manifest
        admit = functools.partial(self._dry_run_pod, self._context, effect)
        entry_point = self._entry_points.for_executor(effect.spec, manifest, admit)
        return self._manifest(self._context, effect, entry_point)

    def _check_patch(self, context: JobContext, effect: CreateContainer) -> None:
        """Have the API server find unknown fields and wrong types. Other refusals wait for the launch."""
        try:
            self._dry_run_pod(context, effect)
        except ApiError as refusal:
            if "cannot be handled as a Pod" in str(refusal):
                cause = str(refusal).partition("cannot be handled as a Pod: ")[2]
                raise BadInput(
                    f"the `pod` of action {effect.spec.name!r} is wrong: {cause}"
                ) from None

    def _put_job_objects(self) -> None:
        self._secret_uid = self._put_secret(builders.secret(self._context))
        if self._context.starts_pods:
            self._grant(builders.rbac_objects(self._context, self._api.namespace, self._secret_uid))

    def _grant(self, rbac_objects: list[tuple[str, Json]], **query: object) -> None:
        with self._needing("give Spark's driver its rights, as deploy/rbac.yml would allow"):
            for path, manifest in rbac_objects:
                try:
                    self._api.request("POST", path, manifest, **query)
                except ApiError as refusal:
                    if refusal.status != 409:
                        raise

    def _remove_job_objects(self) -> str | None:
        assert self._watcher is not None and self._quota is not None
        self._quota.clean_up()
        deadline = time.monotonic() + CLEAN_UP_SECONDS
        # The cluster removes the child pods, now that their drivers have gone.
        while (child_pods := list(self._watcher.child_pods)) and time.monotonic() < deadline:
            time.sleep(0.05)
        if self._context.starts_pods:
            for path, manifest in builders.rbac_objects(self._context, self._api.namespace, NO_UID)[
                ::-1
            ]:
                with contextlib.suppress(ApiError, Unavailable):  # they go with the Secret anyway
                    self._api.request("DELETE", f"{path}/{manifest['metadata']['name']}")
        secret = builders.secret_name(self._context)
        delete = functools.partial(self._api.request, "DELETE", self._api.path("secrets", secret))
        problems = [
            _patiently(f"the Secret {secret}", delete),
            self._delete_workspace(),
            f"{', '.join(child_pods[:10])} did not go" if child_pods else None,
        ]
        return "; ".join(filter(None, problems)) or None

    def _delete_workspace(self) -> str | None:
        context, what = self._context, f"the workspace {self._claim.name}"
        if self._workspace_released and context.workspace:
            return _patiently(what, self._claim.delete)
        if self._workspace_released and context.is_resumed:
            # A resume may have removed `workspace`. A job that never had one may lack the right.
            with contextlib.suppress(ApiError, Unavailable):
                self._claim.delete()
        return None

    def _put_secret(self, secret: Json, **query: object) -> str:
        """Update or create a Secret. The update comes first, as a full quota refuses any create."""
        with self._needing("create and update Secrets"):
            try:
                stored = self._api.request(
                    "PUT", self._api.path("secrets", secret["metadata"]["name"]), secret, **query
                )
            except ApiError as refusal:
                if refusal.status != 404:
                    raise
                stored = self._api.request("POST", self._api.path("secrets"), secret, **query)
        return str(stored["metadata"]["uid"])

    @contextlib.contextmanager
    def _needing(self, right: str) -> Iterator[None]:
        try:
            yield
        except ApiError as refusal:
            raise errors.Refused(f"{self._api.name} won't let Leader {right}: {refusal}") from None


def _patiently(what: str, delete: Callable[[], object]) -> str | None:
    """Delete an object, even through a short outage, and return any problem."""
    deadline = time.monotonic() + CLEAN_UP_SECONDS
    while True:
        try:
            delete()
        except ApiError as refusal:
            return None if refusal.status == 404 else f"{what} is left: {refusal}"
        except Unavailable as error:
            if time.monotonic() > deadline:
                return f"{what} is left: {error}"
            time.sleep(1)
        else:
            return None
