"""Translates all the workflows of one import, and has the real loader check each job."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from leader.argo import workflows
from leader.argo.model.workflow import Folder, Workflow
from leader.argo.reading.catalog import Catalog, unused
from leader.argo.report import Outcome, Report
from leader.argo.writing import maki, target
from leader.definition.compiler.job import LoadContext
from leader.definition.load import load
from leader.definition.parsing.diagnostics import BadDefinition
from leader.definition.request import RunRequest
from leader.errors import BadInput


class Translation:
    def __init__(self, catalog: Catalog, images: Mapping[str, str]) -> None:
        self._folders: dict[str, dict[str, str]] = {}
        self._variants: dict[str, list[str]] = {}
        """Lists the folders of each shared template."""
        # A library gets its plain name from the first caller, which should be a real one.
        documents = sorted(catalog.workflows, key=lambda each: each.is_library)
        done = {
            each: workflows.translate(each, catalog, Report(), images, self._add_library)
            for each in documents
        }
        self._workflows = [done[each] for each in catalog.workflows]
        for workflow in self._workflows:
            self._add_job(workflow)
            workflows.add_unused_templates(workflow, self._variants.__contains__)
        self._check()

    @property
    def files(self) -> dict[str, str]:
        return {
            f"{path}/{name}": text
            for path, files in self._folders.items()
            for name, text in files.items()
        }

    def outcomes(self) -> list[Outcome]:
        return [
            Outcome(
                file=each.document.place.file,
                name=each.document.name,
                folder=each.folder.path,
                problems=sorted(each.report.problems.values(), key=lambda problem: problem[:2]),
                notes=sorted(each.report.notes.values(), key=lambda note: note[:2]),
            )
            for each in self._workflows
        ]

    def _add_job(self, workflow: Workflow) -> None:
        self._folders[workflow.folder.path] = maki.files_of(workflow.folder, workflow.pod)

    def _add_library(self, folder: Folder, user: str) -> str:
        files, variants = maki.files_of(folder, {}), self._variants.setdefault(folder.path, [])
        for path in variants:
            if self._folders[path] == files:
                return path
        path = unused(f"{folder.path}-for-{user}" if variants else folder.path, self._folders)
        variants.append(path)
        self._folders[path] = files
        return path

    def _check(self) -> None:
        """Make a problem of whatever the loader refuses in a job that had none."""
        with tempfile.TemporaryDirectory(prefix="leader-import-") as scratch:
            target.write(jobs := Path(scratch, "jobs"), self.files, force=True)
            for number, workflow in enumerate(self._workflows):
                if not workflow.report.problems:
                    (own := Path(scratch, str(number))).mkdir()
                    for message in _refusals(jobs, workflow.folder.path, own):
                        workflow.report.problem(
                            workflow.document.place, f"correct the job by hand: {message}"
                        )
                # The problem of a template that the job doesn't run would otherwise not show in it.
                if found := workflow.report.take_since(0):
                    workflow.folder.keys["todo"] = [*workflow.folder.keys.get("todo", ()), *found]
                    self._add_job(workflow)


def _refusals(jobs: Path, path: str, scratch: Path) -> list[str]:
    try:
        load(RunRequest(repo=str(jobs), path=path), scratch, LoadContext(to_run=False))
    except BadInput as error:
        errors = error.errors if isinstance(error, BadDefinition) else [error]
        return [getattr(each, "message", str(each)).replace(f"{jobs}/", "") for each in errors]
    return []
