"""The reference at /docs: its page, the words for each field, and examples that run."""
