"""The leader agent: its turns and its tools."""
