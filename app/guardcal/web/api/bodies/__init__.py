"""Parsing posted scores straight from their bytes, which is faster than FastAPI's way."""
