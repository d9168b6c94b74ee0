"""Reads the public feed: ITCH 5.0 messages, the books that they build, recorded files and lookups."""
