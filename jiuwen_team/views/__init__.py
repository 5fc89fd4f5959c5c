"""What a team looks like to a reader: typed views of its board, and their wording."""
