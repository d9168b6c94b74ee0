"""Wire formats and the client library of the gapless exchange."""
