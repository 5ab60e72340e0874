"""`leader import argo`, and the jobs that it writes."""

import re
import subprocess

from tests.support.argo import SALES
from tests.support.user import LEADER


def test_an_imported_workflow_runs_as_it_would_in_argo(direct, services):
    images = [f"busybox={services.busybox_image}", f"python={services.python_image}"]
    flags = [f"--map-image={each}" for each in images]
    report = direct("import", "argo", SALES, "--to", "jobs", *flags).out
    direct("run", "--repo", "jobs", "--path", "sales", "--new-job-id", "job")

    states = direct.states()
    assert "note: podGC" in report
    assert [states[name] for name in ("check", "never", "climb[1]/add")] == [
        "failed",
        "skipped",
        "complete",
    ]
    assert "code 3" in direct.log("mend")
    assert '["EU 2 lines","US 2 lines"]' in direct.log("total")
    assert re.search(r"Succeeded 2 in \d+ s", direct.log("report"))


def test_the_report_and_the_exit_status(laptop):
    text = SALES.read_text().replace("retryStrategy:", "daemon: true\n        retryStrategy:")
    (laptop.folder / "sales.yaml").write_text(text)
    tools, sales = laptop("import", "argo", "sales.yaml", "--to", "jobs", "--json", expect=1).json[
        "workflows"
    ]
    refusal = laptop("validate", "--repo", "jobs", "--path", "sales", expect=2).complaints
    piped = subprocess.run(
        [LEADER, "import", "argo", "-", "--to", laptop.folder / "piped"],
        input=text, text=True, capture_output=True, check=False,
    )  # fmt: skip

    line = text.splitlines().index("        daemon: true") + 1
    assert (tools["folder"], tools["translated"], sales["translated"]) == (
        "jobs/tools",
        True,
        False,
    )
    assert [problem["line"] for problem in sales["problems"]] == [line]
    assert f"todo: sales.yaml:{line}: daemon" in str(refusal)
    assert (piped.returncode, f"<stdin>:{line}: daemon" in piped.stdout) == (1, True)
