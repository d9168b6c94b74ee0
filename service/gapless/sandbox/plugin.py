"""pytest fixtures, registered by installing gapless."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from gapless.sandbox.handle import Sandbox


@pytest.fixture
def make_gapless_sandbox() -> Iterator[Callable[..., Sandbox]]:
    """Starts exchanges with the arguments of `Sandbox`, and removes them after the test."""
    with ExitStack() as started:

        def make(**arguments: Any) -> Sandbox:
            sandbox = started.enter_context(Sandbox(**arguments))
            started.callback(lambda: print(sandbox.log()))  # pytest shows it if the test fails
            return sandbox

        yield make


@pytest.fixture
def gapless_sandbox(make_gapless_sandbox: Callable[..., Sandbox]) -> Sandbox:
    """A running exchange of this test's own, with the funded accounts ALICE and BOB."""
    return make_gapless_sandbox()
