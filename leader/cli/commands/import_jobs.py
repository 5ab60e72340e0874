"""Defines `leader import`. It needs no service."""

import os
import shlex
from typing import TYPE_CHECKING, Any

import click

from leader.cli import options
from leader.cli.output import terminal
from leader.cli.setting_flags import Commands
from leader.core.model.formatting import counted

if TYPE_CHECKING:
    from leader.argo.report import Finding, Outcome


@click.group("import", cls=Commands)
def import_jobs() -> None:
    """Turn another orchestrator's workflows into jobs."""


@options.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--to", required=True, metavar="DIR", help="Write a job folder DIR/NAME for each.")
@click.option(
    "--templates",
    multiple=True,
    metavar="PATH",
    help="Look here too for the WorkflowTemplates and ConfigMaps that they name.",
)
@click.option(
    "--map-image",
    multiple=True,
    metavar="FROM=TO",
    help="Use the image TO in place of any tag of FROM.",
)
@click.option("--force", is_flag=True, help="Replace files that exist.")
@options.as_json
def argo(
    *,
    files: tuple[str, ...],
    to: str,
    templates: tuple[str, ...],
    map_image: tuple[str, ...],
    force: bool,
    as_json: bool,
) -> int:
    """Translate Argo's Workflows, CronWorkflows and templates.

    Each FILE is a file, a folder, or - for the standard input. The exit status is 1 if anything is
    not translated.

    \b
    Examples:
      leader import argo workflows/ --to jobs
      kubectl get workflowtemplates,cronworkflows -o yaml | leader import argo - --to jobs
    """
    from leader.app.import_argo import import_argo

    outcomes = import_argo(files, to, templates=templates, images=map_image, force=force)
    if as_json:
        terminal.out().json({"workflows": [_as_json(each) for each in outcomes]})
    else:
        terminal.out().line(terminal.harmless("\n".join(_lines(outcomes, to))))
    return 0 if all(each.translated for each in outcomes) else 1


import_jobs.add_command(argo)


def _as_json(outcome: "Outcome") -> dict[str, Any]:
    def listed(findings: "list[Finding]") -> list[dict[str, Any]]:
        return [{**each.place._asdict(), "message": each.message} for each in findings]

    return {
        "file": outcome.file,
        "name": outcome.name,
        "folder": outcome.folder,
        "translated": outcome.translated,
        "problems": listed(outcome.problems),
        "notes": listed(outcome.notes),
    }


def _lines(outcomes: "list[Outcome]", to: str) -> list[str]:
    lines = []
    for each in outcomes:
        verdict = "translated" if each.translated else counted(len(each.problems), "problem")
        lines.append(f"{each.folder or each.file}: {verdict}")
        lines += (f"  {problem.place}: {problem.message}" for problem in each.problems)
        lines += (f"  {note.place}: note: {note.message}" for note in each.notes)
    whole = [each.folder for each in outcomes if each.translated and each.folder]
    lines += ["", f"Translated {len(whole)} of {counted(len(outcomes), 'workflow')} whole."]
    if any(each.folder and not each.translated for each in outcomes):
        lines.append("Each problem is a `todo` in its job, which won't run until that is settled.")
    if whole:
        source = shlex.join(["--repo", to, "--path", os.path.basename(whole[0])])
        lines.append(f"To run one: leader run {source} --cluster kubernetes")
    return lines
