"""Calibrating a panel: its members are watched as streams are, and certified together."""
