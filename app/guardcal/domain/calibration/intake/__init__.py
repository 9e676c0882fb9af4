"""Taking scores in: running the monitors, applying their events, and going back after a removal."""
