"""The processes of an exchange: thin shells that give the cores their sockets, files and clocks."""
