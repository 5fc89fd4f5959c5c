"""Finding passages, and the ledger of those that were retrieved."""
