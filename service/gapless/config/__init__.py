"""The exchange's directory and its settings."""
