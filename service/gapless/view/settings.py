from typing import Annotated

from gapless.config.fields import Section, address, doc


class ViewSettings(Section, frozen=True):
    """The market view."""

    enabled: Annotated[bool, doc("whether `gapless up` runs the view")] = True
    listen: Annotated[str, address("the web page and its API")] = "127.0.0.1:17080"
    metrics: Annotated[str, address("metrics and health")] = "127.0.0.1:17081"
