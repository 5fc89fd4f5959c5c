"""The log in team.db."""
