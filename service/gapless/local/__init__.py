"""The exchange as a library: the real cores in the caller's process, on a clock that moves only when told."""

from gapless.local.backtest import Backtest, SkippedVolumeWarning
from gapless.local.client import LocalClient
from gapless.local.exchange import Exchange
from gapless.sandbox import SandboxError

__all__ = ["Backtest", "Exchange", "LocalClient", "SandboxError", "SkippedVolumeWarning"]
