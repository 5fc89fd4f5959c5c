"""Citations: checking claims against their passages, and numbering them."""
