"""Certified thresholds for LLM guardrails. The public Python API is `guardcal.client`."""
