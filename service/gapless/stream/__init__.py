"""Reports on their way from the engine, and commands on their way to it."""
