"""Drawing charts."""
