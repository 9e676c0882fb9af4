"""Everything that writes to the database. A workflow opens its own transactions."""
