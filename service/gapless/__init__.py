"""The gapless exchange."""

__version__ = "0.1.0"
