"""A team's files, memory, skills, sources and reports, as a person reads and changes them."""
