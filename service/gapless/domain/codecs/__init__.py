"""Generated readers and writers. `at` is the offset of a message's first byte in `data`."""
