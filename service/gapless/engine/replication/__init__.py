"""Copying the journal to a standby, and deciding who may lead."""
