"""Running sums over a stream's scores, which notice that something has happened."""
