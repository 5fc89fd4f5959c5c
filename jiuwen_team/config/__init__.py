"""Settings and arguments, and what they resolve to."""
