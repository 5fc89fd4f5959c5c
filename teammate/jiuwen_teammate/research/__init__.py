"""Sources, passages and citations."""
