"""Imports Argo's examples, and runs those that translate whole on the current Kubernetes context.

python -m benchmarks.argo_examples ARGO/examples --to DIR --shell IMAGE --python IMAGE

It prints each job's state and keeps its output, to compare with what the example says.
"""

import argparse
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from leader.app.import_argo import import_argo
from leader.errors import BadInput

SHELL_IMAGES = ("busybox", "alpine", "debian", "ubuntu", "docker/whalesay", "argoproj/argosay")
PYTHON_IMAGES = ("python", "bash")
# A job with any of these needs the network, a person, or an object that the example doesn't make.
NEEDS_MORE = r"https?://|s3://|approval:|secrets:|secretName|configMapKeyRef|claimName|nodeSelector"


def imported(examples, to, images, only):
    """Yields the folder of each job that can run with these images alone."""
    for file in sorted(examples.rglob("*.yaml")):
        folder = to / file.relative_to(examples).with_suffix("").as_posix().replace("/", "+")
        if not re.search(only, folder.name):
            continue
        try:
            outcomes = import_argo(
                [str(file)], str(folder), templates=[str(examples)], images=images, force=True
            )
        except BadInput:  # it holds no workflow
            continue
        text = "".join(each.read_text() for each in folder.rglob("maki.yml"))
        others = set(re.findall(r"\bimage: ([^\s,}]+)", text)) - {i.split("=")[1] for i in images}
        # An entry point would need the real image.
        has_entry_point = not re.search(r"(?m)^ +(command|run):", text) or "/argosay" in text
        if not others and not has_entry_point and not re.search(NEEDS_MORE, text):
            yield from (Path(each.folder) for each in outcomes if each.translated)


def run(job, seconds):
    name = re.sub(r"[^a-z0-9-]", "-", f"{job.parent.name[-30:]}-{job.name[:20]}".lower()).strip("-")
    leader = [sys.executable, "-m", "leader"]
    source = ["--repo", job.parent, "--path", job.name, "--cluster", "kubernetes"]
    with (job.parent / f"{job.name}.log").open("w") as log:
        command = [*leader, "run", *source, "--new-job-id", name]
        try:
            status = subprocess.run(command, stdout=log, stderr=log, timeout=seconds, check=False)
            state = {0: "complete", 1: "failed"}.get(status.returncode, "refused")
        except subprocess.TimeoutExpired:
            subprocess.run(
                [*leader, "cancel", "--force", name], stdout=log, stderr=log, check=False
            )
            state = "too slow"
    print(f"{state:9} {job.parent.name}/{job.name}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("examples", type=Path)
    parser.add_argument("--to", type=Path, required=True)
    parser.add_argument("--shell", required=True, help="an image with BusyBox")
    parser.add_argument("--python", required=True, help="an image with Python and bash")
    parser.add_argument("--only", default="", help="a pattern for the examples' names")
    parser.add_argument("--seconds", type=int, default=300, help="the time for each")
    given = parser.parse_args()
    images = [f"{name}={given.shell}" for name in SHELL_IMAGES]
    images += [f"{name}={given.python}" for name in PYTHON_IMAGES]
    jobs = imported(given.examples, given.to, images, given.only)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda job: run(job, given.seconds), jobs))


if __name__ == "__main__":
    main()
