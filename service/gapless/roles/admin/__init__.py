"""The operator's HTTP API. It runs in the archiver, which has the whole ledger and is off the order path."""
