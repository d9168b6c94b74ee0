class Refusal(Exception):
    """Something that the operator can put right. Its text names the cause and the next step; no traceback."""
