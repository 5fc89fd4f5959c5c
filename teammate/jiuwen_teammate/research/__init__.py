"""Sources and their passages, the web, citations and charts."""
