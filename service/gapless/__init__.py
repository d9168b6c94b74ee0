"""The gapless exchange."""
