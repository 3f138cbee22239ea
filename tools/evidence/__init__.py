"""Measures TAG on the checkpoint of any running server, through its HTTP API."""
