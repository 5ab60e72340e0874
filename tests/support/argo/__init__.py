"""Argo workflows for the importer's tests."""

from pathlib import Path

import yaml

from leader.app.import_argo import import_argo

SALES, OTHERS = (Path(__file__).with_name(name) for name in ("sales.yaml", "others.yaml"))
TRUE = {"image": "busybox", "command": ["true"]}


def workflow(*templates, **spec):
    """The first template is the entry point."""
    return {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Workflow",
        "metadata": {"name": "job"},
        "spec": {"entrypoint": templates[0]["name"], "templates": list(templates), **spec},
    }


def imported(folder, document, **options):
    """The outcome of one workflow, and its maki.yml."""
    (file := folder / "workflow.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
    (outcome,) = import_argo([str(file)], str(folder / "jobs"), force=True, **options)
    return outcome, Path(outcome.folder, "maki.yml").read_text()
