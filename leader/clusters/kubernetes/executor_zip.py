"""The executor as pods get it: its source, and bytecode for those that have this Python's version."""

import functools
import io
import marshal
import zipfile
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER
from pathlib import Path

import leader_executor

ONLY_LOCAL = ("agent", "bell", "folders", "spool", "worker")
# Marks bytecode that is not checked against its source, and leaves the source's hash blank.
UNCHECKED = (1).to_bytes(4, "little") + bytes(8)


@functools.cache
def executor_zip() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(Path(leader_executor.__file__).parent.glob("*.py")):
            if path.stem not in ONLY_LOCAL:
                code = SourceFileLoader(path.stem, str(path)).get_code(path.stem)
                name = f"leader_executor/{path.name}"
                archive.writestr(name, path.read_bytes())
                archive.writestr(f"{name}c", MAGIC_NUMBER + UNCHECKED + marshal.dumps(code))
    return buffer.getvalue()
