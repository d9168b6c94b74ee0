"""The ledger, commands and reports: the state that every role folds, and its layouts."""
