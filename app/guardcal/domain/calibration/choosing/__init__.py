"""From decisions, policy and window to the threshold for each budget."""
