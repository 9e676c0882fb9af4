"""What a stream's earlier days say about each hour, and about the levels that are usual."""
