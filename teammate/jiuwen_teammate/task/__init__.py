"""Claiming a task, and one attempt at it."""
