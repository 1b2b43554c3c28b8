"""What a user writes: the config, its data sources, and the trials that it stands for."""
