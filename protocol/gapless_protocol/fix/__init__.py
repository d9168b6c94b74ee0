"""FIX 4.4 messages, for clients and servers alike."""
