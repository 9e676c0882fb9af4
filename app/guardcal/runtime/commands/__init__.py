"""Writes that routes and pages call."""
