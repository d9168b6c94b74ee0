"""The operator's API and the schedule, in a child process of the engine that folds the journal itself."""
