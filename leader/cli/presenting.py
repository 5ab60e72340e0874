"""What `--report` and `--json` mean for a command that follows a job to its end."""

from collections.abc import Iterable

from msgspec import Struct

from leader.assembly.desk import Desk
from leader.cli import summary, terminal
from leader.cli.report import Report
from leader.core.records import JobState, State
from leader.errors import LeaderError
from leader.runtime.follower import Item
from leader.runtime.views import status_json

EXIT_STATUS = {State.COMPLETE: 0, State.FAILED: 1, State.CANCELED: 130}


class Presentation(Struct, frozen=True):
    report: str = "code"
    as_json: bool = False
    silent: bool = False
    """Not even warnings."""

    def wants_output(self, _action: str, _attempt: int) -> bool:
        return self.report == "code"

    def show(self, job_id: str, items: Iterable[Item]) -> None:
        stream = terminal.err() if self.as_json else terminal.out()
        report = Report(job_id, stream, events=self.report != "none")
        for item in items:
            if not self.silent:
                report.show(item)

    def show_beside(self, job_id: str, items: Iterable[Item]) -> None:
        """For a leader, which goes on even if what it prints from can't be read."""
        try:
            self.show(job_id, items)
        except (LeaderError, OSError) as error:
            terminal.warn(f"no longer printing what {job_id} does: {error}")

    def conclude(self, state: JobState, desk: Desk) -> int:
        if self.as_json:
            terminal.out().json(status_json(state, None))
        if self.report != "none":
            summary.print_advice(
                terminal.err(), state, desk, led=False, tails=self.report == "code"
            )
        return EXIT_STATUS[state.job.state]
