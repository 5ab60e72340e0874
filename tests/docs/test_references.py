"""The manual names all that there is, and nothing that there isn't."""

import os
import re

import pytest

from leader.cli.main import cli
from leader.config.settings import SETTINGS
from leader.definition.compiler.job import json_schema
from tests.docs.manual import PAGES, ROOT, anchors, blocks, prose

each_page = pytest.mark.parametrize("page", PAGES)


@each_page
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https:)(.*?)\)", prose(page)):
        file, _, anchor = target.partition("#")
        path = os.path.normpath(f"{page}/../{file}") if file else page
        assert (ROOT / path).exists(), target
        assert not anchor or anchor in anchors(path), target


@each_page
def test_commands_and_their_flags_exist(page):
    scripts = "".join(text for _, text in blocks(page, "sh", "console")).replace("\\\n", " ")
    lines = re.findall(r"(?:^|[$;&(] ?|-- )leader ([a-z][^;&|#\n]*)", scripts, re.MULTILINE)
    for line in lines + re.findall(r"`leader ([a-z][^`]*)`", prose(page)):
        command, words = cli, line.split()
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for each in command.params for name in each.opts + each.secondary_opts}
        flags = line.partition(" -- ")[0]
        assert set(re.findall(r"(?<![\w'-])--?[a-z][\w-]*", flags)) <= known | {"--help"}, line


def named_in(*pages):
    quoted = " ".join(re.findall(r"`([^`]*)`", "".join(map(prose, pages))))
    return set(re.findall(r"[\w-]+", quoted))


def test_every_command_is_in_the_reference():
    assert set(cli.commands) - named_in("docs/commands.md") == set()


def test_every_setting_is_in_the_reference():
    assert set(SETTINGS) - named_in("docs/settings.md") == set()


def test_every_job_key_is_in_the_reference():
    schema = json_schema()
    keys = {*schema["properties"], *schema["definitions"]["action"]["properties"]}
    assert (
        keys - named_in("docs/jobs.md", "docs/amaterasu.md", "docs/frameworks/writing.md") == set()
    )


def test_every_page_is_in_the_readme():
    assert [page for page in PAGES if f"({page}" not in PAGES["README.md"]] == ["README.md"]
