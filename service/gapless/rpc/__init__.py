"""Authenticated links between roles, and the calls that they carry."""
