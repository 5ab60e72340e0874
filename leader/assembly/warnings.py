"""What is doubtful about a job under these settings, each with the first action that it is about."""

from leader.assembly.settings import Settings
from leader.core.fingerprints import image_setting
from leader.core.plan import Plan


def warnings_about(plan: Plan, settings: Settings) -> list[tuple[str, str]]:
    notices = [(action, f"has a notice: {notice}") for action, notice in plan.notices]
    return notices + _unpinned_images(plan, settings)


def _unpinned_images(plan: Plan, settings: Settings) -> list[tuple[str, str]]:
    """A warning for each image that could change under a cached action."""
    in_pods, cached = settings["cluster"] != "local", (s for s in reversed(plan.steps) if s.cache)
    first_users = {s.image or (in_pods and settings[image_setting(s)]): s.name for s in cached}
    return [
        (
            action,
            f"is cached, and won't notice if {image} changes: pin it by digest, as NAME@sha256:…",
        )
        for image, action in first_users.items()
        if image and "@" not in image
    ]
