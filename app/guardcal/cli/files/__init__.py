"""The one place that reads users' files. Start at `options` and `scores`."""
