"""Checking claims against the passages that they cite, and numbering citations."""
