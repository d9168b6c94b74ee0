"""Debug texts that a client acts on. SoupBinTCP has no code for these, so the wording is part of the protocol."""

LOGGED_IN_AGAIN = "the account logged in again"
LOGGED_IN_ELSEWHERE = "the account logged in at another gateway"
OTHER_SESSION = "the session is "  # its name follows
