"""The places to which alerts are sent."""
