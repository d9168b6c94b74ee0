"""Recorded order flow, read from LOBSTER and ITCH files, and its replay."""
