"""Order entry apart from any wire format: account sessions, the pre-trade check and commands in flight."""
