"""Data sources, features, users' tables and partitions."""
