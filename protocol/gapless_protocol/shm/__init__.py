"""A byte stream between two processes of one host, through shared memory. docs/shared-memory.md has the layout."""
