"""Words and numbers from the outcomes of a run, and their way to the log, the client and the panel."""
