"""From a stream's scores and decisions to the threshold that it serves."""
