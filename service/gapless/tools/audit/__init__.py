"""Proves from the journal alone that nothing was lost, doubled or overdrawn."""
