"""The `scores` table."""
