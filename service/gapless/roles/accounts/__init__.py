"""Credentials, and every account's state as of a sequence number."""
