"""Public market data."""
