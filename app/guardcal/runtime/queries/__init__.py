"""Reads that routes and pages call."""
