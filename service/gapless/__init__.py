"""The gapless exchange."""

__version__ = "0.2.0"
