"""The gateway's process: client sockets, and links to the other roles."""
