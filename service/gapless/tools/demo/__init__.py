"""`gapless demo`: a throw-away exchange that shows its promises being kept."""
