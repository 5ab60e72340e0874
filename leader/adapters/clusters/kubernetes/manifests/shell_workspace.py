"""Mounts a job's workspace, read-only, in the pod of a shell."""

from leader.adapters.clusters.kubernetes.manifests import builders, workspace
from leader.ports.cluster import JobContext


def mount(owner: JobContext, manifest: builders.Json, defaults: builders.PodDefaults) -> None:
    assert owner.workspace is not None
    spec = manifest["spec"]
    if not defaults.assigns_users:
        workspace.add_fs_group(spec)
    workspace.mount(owner, spec, builders.main_container(manifest), read_only=True)
    if not owner.workspace.many_nodes:
        # With the label, the job's pods and this one join each other on the volume's node.
        manifest["metadata"]["labels"][workspace.LABEL] = owner.slug
        workspace.keep_on_one_node(owner, spec, None)
