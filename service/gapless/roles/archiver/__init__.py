"""The engine's child process: everything that reads the journal."""
