"""The one client between the front ends and the core."""
