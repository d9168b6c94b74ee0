"""Binary layouts, each declared once. `make codecs` turns them into the readers and writers in codecs/."""
