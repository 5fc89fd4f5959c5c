"""The log: one ordered sequence of records, on SQLite or on NATS."""
