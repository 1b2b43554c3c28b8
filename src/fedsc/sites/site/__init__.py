"""What a site does: prepare its upload, keep its state and ledger, and label its records."""
