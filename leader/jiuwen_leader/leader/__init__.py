"""The leader agent: its turns, its prompt and its tools."""
