"""A throw-away exchange for other people's tests. pytest imports this at every start, so it stays light."""

from gapless.sandbox.handle import Sandbox, SandboxError

__all__ = ["Sandbox", "SandboxError"]
