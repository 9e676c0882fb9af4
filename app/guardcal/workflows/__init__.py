"""One verb and one write transaction each."""
