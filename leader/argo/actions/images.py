"""Applies `--map-image` to the name of an image."""

import re

from leader.argo.expressions import values
from leader.argo.model.scope import Scope
from leader.argo.reading.fields import Fields


def bare_name(image: str) -> str:
    """Return an image's name without its tag, its digest and the prefixes that Docker Hub implies."""
    name = re.sub(r":[^/]*$", "", image.strip().partition("@")[0])
    return re.sub(r"^(index\.)?docker\.io/", "", name).removeprefix("library/")


def helper_image(image: str, scope: Scope) -> str:
    """Return the image of an action for which the workflow names none."""
    return scope.workflow.images.get(bare_name(image), image)


def image_of(container: Fields, scope: Scope) -> str:
    text, images = scope.text(container, "image"), scope.workflow.images
    known: tuple[str, ...] = ()
    if expr := values.only_expr(text):
        known = expr.samples
    elif text and isinstance(text[0], str) and (len(text) == 1 or re.search("[:@][^/]*$", text[0])):
        known = (text[0],)
    mapped = {images.get(bare_name(each)) for each in known}
    if len(mapped) == 1 and (image := mapped.pop()):
        return image
    with container.translating("image"):
        return values.render(text).strip()
    return "unknown"
