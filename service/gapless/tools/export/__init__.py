"""The journal as tables and stories, for people and their programs."""
