"""The public, anonymous market data: ITCH 5.0 derived from the reports, its snapshots, and lookups."""
