"""Looks at an exchange from outside: its roles' probes and metrics, and its host."""
