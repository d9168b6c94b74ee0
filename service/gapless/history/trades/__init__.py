"""A venue's public trades and candles, in one SQLite file."""
