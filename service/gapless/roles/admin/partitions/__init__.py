"""With several partitions, partition 0 serves the API for all and keeps the others up to date."""
