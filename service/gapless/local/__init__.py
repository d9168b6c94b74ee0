"""The exchange as a library: the real cores in the caller's process, on a clock that moves only when told."""

from typing import TYPE_CHECKING, Any

from gapless.local.client import EndlessWaitError, LocalClient
from gapless.local.exchange import Exchange
from gapless.sandbox import SandboxError

if TYPE_CHECKING:
    from gapless.local.backtest import Backtest, SkippedVolumeWarning

__all__ = ["Backtest", "EndlessWaitError", "Exchange", "LocalClient", "SandboxError", "SkippedVolumeWarning"]


def __getattr__(name: str) -> Any:
    """The names of a replay, whose libraries are imported only for one."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from gapless.local import backtest

    return getattr(backtest, name)
