from collections.abc import Callable


class Whereabouts:
    """Where the engine and its archiver are. In a cluster they move with the leader."""

    def __init__(self, engine: str, archiver: str) -> None:
        self.engine = engine
        self.archiver = archiver
        self.on_move: list[Callable[[], object]] = []
        self.on_doubt: Callable[[], object] = lambda: None  # called when they seem to be elsewhere

    def move(self, engine: str, archiver: str) -> bool:
        """Returns whether that is news."""
        if (engine, archiver) == (self.engine, self.archiver):
            return False
        self.engine, self.archiver = engine, archiver
        for listener in self.on_move:
            listener()
        return True
