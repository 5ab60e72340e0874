"""Tells whether the files that `on.push` watches differ between two commits, without having both."""

import hashlib
import os

from leader.definition.source.checkout import Checkout
from leader.definition.source.git_command import GitFailed, run_locally


def digest(checkout: Checkout, patterns: tuple[str, ...]) -> str:
    """Return a digest of the names, modes and contents of the files that match."""
    pathspecs = [
        f":(glob,exclude){each[1:]}" if each.startswith("!") else f":(glob){each}"
        for each in patterns
    ]
    try:
        listed = run_locally(checkout.top, "ls-files", "--stage", "-z", "--", *pathspecs)
    except GitFailed as failure:
        raise failure.explained(checkout.remote.address) from None
    return hashlib.sha256(os.fsencode(listed)).hexdigest()[:32]
