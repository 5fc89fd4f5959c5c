"""The board: the state of a team, folded from its events."""
