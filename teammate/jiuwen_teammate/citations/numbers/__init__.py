"""Reading figures, dates and units in text."""
