"""All SQL, and the only package that knows the dialect."""
