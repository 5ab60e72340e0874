"""Derives names that are valid as pod names, label values, queue names and file names."""

import re

MAX_LABEL = 63
MAX_JOB_STEM = 20


def simplify(text: str, limit: int) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:limit].rstrip("-")


def label(text: str, limit: int = MAX_LABEL) -> str:
    """Return `text` if it is valid. Otherwise simplify it, and add a hash to keep it unique."""
    if text and simplify(text, limit) == text:
        return text
    import hashlib

    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:10]
    return f"{simplify(text, limit - len(digest) - 1)}-{digest}".lstrip("-")


def job_slug(name: str, suffix: str) -> str:
    return f"{simplify(name, MAX_JOB_STEM) or 'job'}-{suffix}"


def container_name(slug: str, action: str, attempt: int, spare: int = 0) -> str:
    """Derive the name of an attempt's container, so that asking twice can't create two.

    `spare` counts the standby containers that were started for this attempt and never used.
    """
    ending = f"{attempt}x{spare}" if spare else str(attempt)
    return f"{slug}-{label(action, MAX_LABEL - len(f'{slug}--{ending}'))}-{ending}"


def worker_name(slug: str, number: int) -> str:
    # An attempt's container has a dash before its number, so no action can have this name.
    return f"{slug}-worker{number}"


def is_container_of(name: str, slug: str, action: str, attempt: int) -> bool:
    spare = re.search(r"-[0-9]+x([0-9]{1,9})\Z", name)
    return name == container_name(slug, action, attempt, int(spare[1]) if spare else 0)


def for_team(team: str | None, digest: str) -> str:
    """Return a digest of the same length that only this team's jobs arrive at."""
    if team is None:
        return digest
    import hashlib

    return hashlib.sha256(f"{team} {digest}".encode()).hexdigest()[: len(digest)]
