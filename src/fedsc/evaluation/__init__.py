"""Scores and theory diagnostics. With partitioning, the only code that sees true labels."""
