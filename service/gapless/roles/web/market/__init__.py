"""Public market data. The feed keeps it, and this only asks and renders."""
