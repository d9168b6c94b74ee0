"""The single writer: sequence, books and matching."""
