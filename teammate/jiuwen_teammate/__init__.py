"""Doing one piece of work: claim, agent loop, models, tools, workspace, sources."""
