"""OUCH 5.0 over SoupBinTCP."""
