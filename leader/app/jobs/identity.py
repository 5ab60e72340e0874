"""Checks a new job's id and name, and derives those that the user leaves out."""

import os

from msgspec import Struct, field

from leader.core.model import names
from leader.definition.parsing import readers
from leader.errors import BadInput
from leader.runtime.persistence import journal


class JobIdentity(Struct, frozen=True, kw_only=True):
    """Decides a new job's id, name and owner. The id may depend on the name, which loading gives."""

    user: str
    team: str | None = None
    job_id: str | None = None
    name: str | None = None
    suffix: str = field(default_factory=lambda: os.urandom(3).hex())

    def __post_init__(self) -> None:
        if self.job_id is not None and not journal.is_valid_id(self.job_id):
            raise BadInput(
                f"{self.job_id[:100]!r} can't be an id: begin with a letter or digit, and use at most "
                f"{journal.MAX_ID} of those, '.', '_' and '-'"
            )
        check_name(self.name)

    def slug_for(self, job_name: str) -> str:
        return names.job_slug(self.job_id or self.name or job_name, self.suffix)

    def id_for(self, job_name: str) -> str:
        return self.job_id or self.slug_for(job_name)


def check_name(name: str | None) -> None:
    if name is not None and not (name.isprintable() and 0 < len(name) <= readers.MAX_NAME):
        raise BadInput(f"--name must be one line of 1 to {readers.MAX_NAME} characters")
