"""What the decisions say about the traffic: how it has moved, when, and what distorts its rates."""
