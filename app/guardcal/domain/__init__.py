"""Frozen values, errors, and the pure calibration step."""
