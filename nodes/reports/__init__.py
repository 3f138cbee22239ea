"""Summarises each run, and sends the summary to the log, the client and the HTTP route."""
