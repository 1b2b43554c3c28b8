"""From trials to steps, and from the steps that are pending to jobs."""
