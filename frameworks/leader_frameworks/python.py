"""Runs a Python file with the `python3` on the action's PATH, its dependencies and the SDK."""

from collections.abc import Mapping
from types import MappingProxyType

from leader_frameworks import sdk_support
from leader_frameworks.contract import Action, Framework, FrameworkError, Launch, Size


class Python(Framework):
    types = ("python", "pandas")
    endings = MappingProxyType({".py": "python"})
    default_size = Size(millicores=250, memory=512 * 2**20)
    takes_urls = True

    def shared_files(self) -> Mapping[str, str]:
        return sdk_support.sdk_files()

    def launch(self, action: Action) -> Launch:
        if action.file is None:
            raise FrameworkError("the python runner needs `file`")
        sdk_support.refuse_python_2(action)
        requirements, sources = sdk_support.requirements(action)
        # Earlier releases installed deps/ in this command, which is part of the key in the cache.
        prepares = requirements or "://" in action.file
        return Launch(
            command=[
                "python3",
                *([sdk_support.START, "python"] if prepares else [f"./{action.file}"]),
                *action.args,
            ],
            env={"PYTHONUNBUFFERED": "1"},
            paths={"PYTHONPATH": sdk_support.LIBRARY},
            files=sdk_support.describe(action, requirements=requirements),
            prepare=sdk_support.PREPARE if requirements else (),
            reads=sources,
        )
