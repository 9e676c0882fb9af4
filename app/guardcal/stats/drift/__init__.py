"""The CUSUMs that detect drift, and the evidence that they add up."""
