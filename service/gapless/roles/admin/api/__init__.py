"""HTTP: what requests and responses hold, and how they are checked, routed and described."""
