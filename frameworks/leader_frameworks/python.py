"""Plain Python: the `python3` on the action's PATH runs the file."""

from types import MappingProxyType

from leader_frameworks.contract import Action, Framework, FrameworkError, Launch, Size


class Python(Framework):
    types = ("python",)
    endings = MappingProxyType({".py": "python"})
    default_size = Size(millicores=250, memory=512 * 2**20)

    def launch(self, action: Action) -> Launch:
        if action.file is None:
            raise FrameworkError("the python runner needs `file`")
        return Launch(
            command=["python3", f"./{action.file}", *action.args],
            env={"PYTHONUNBUFFERED": "1"},
        )
