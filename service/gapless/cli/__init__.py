"""The `gapless` command. Each module has `configure(parser)` and `run(arguments)`."""
