"""pytest fixtures, registered by installing gapless."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import Any

import pytest

from gapless.sandbox.handle import Sandbox, SandboxError


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--gapless-keep", action="store_true", help="keep the directory of a failed test's sandbox")


@pytest.fixture
def make_gapless_sandbox(request: pytest.FixtureRequest) -> Iterator[Callable[..., Sandbox]]:
    """Starts exchanges with the arguments of `Sandbox`, and removes them after the test."""
    failed_before = request.session.testsfailed

    def keep_if_failed(sandbox: Sandbox) -> None:
        if request.config.getoption("gapless_keep", False) and request.session.testsfailed > failed_before:
            with suppress(SandboxError):  # the test has stopped it
                print(f"kept {sandbox.keep()}")

    with ExitStack() as started:

        def make(**arguments: Any) -> Sandbox:
            sandbox = started.enter_context(Sandbox(**arguments))
            started.callback(keep_if_failed, sandbox)
            started.callback(lambda: print(sandbox.log()))  # pytest shows it if the test fails
            return sandbox

        yield make


@pytest.fixture
def gapless_sandbox(make_gapless_sandbox: Callable[..., Sandbox]) -> Sandbox:
    """A running exchange of this test's own, with the funded accounts ALICE and BOB."""
    return make_gapless_sandbox()
