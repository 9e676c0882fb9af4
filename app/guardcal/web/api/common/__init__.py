"""Headers, parameters and replies that several routes share."""
