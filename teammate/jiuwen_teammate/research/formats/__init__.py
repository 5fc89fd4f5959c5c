"""One reader for each family of file formats. Each imports its library on first use."""
