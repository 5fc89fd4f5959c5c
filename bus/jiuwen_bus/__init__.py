"""What happened: events, the board that they fold into, and the log on SQLite and on NATS."""
