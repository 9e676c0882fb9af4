"""What routes and pages call to read. Each opens its own connections."""
