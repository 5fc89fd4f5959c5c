"""Turning files and pages into passages."""
