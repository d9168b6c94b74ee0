"""An index into the journal, and the questions that it answers. All of it can be made again from the journal."""
