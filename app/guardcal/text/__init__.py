"""Every sentence and number that is shown to people."""
