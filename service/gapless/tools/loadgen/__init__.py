"""The load generator: it trades on a sandbox, checks every reply, and reconciles the balances."""
