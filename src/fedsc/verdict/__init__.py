"""Whether a study's clusters can be trusted, from the uploads alone. See docs/verdict.md."""
