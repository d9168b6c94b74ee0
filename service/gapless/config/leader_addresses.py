from collections.abc import Callable


class LeaderAddresses:
    """Where the engine, its archiver and its admin API are. In a cluster they move with the leader."""

    def __init__(self, engine: str, archiver: str, admin: str) -> None:
        self.engine = engine
        self.archiver = archiver
        self.admin = admin
        self.on_move: list[Callable[[], object]] = []
        self.on_unreachable: Callable[[], object] = lambda: None  # called when they seem to be elsewhere

    def move(self, engine: str, archiver: str, admin: str) -> bool:
        """Returns whether that is news."""
        if (engine, archiver, admin) == (self.engine, self.archiver, self.admin):
            return False
        self.engine, self.archiver, self.admin = engine, archiver, admin
        for listener in self.on_move:
            listener()
        return True
