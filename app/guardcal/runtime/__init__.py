"""What a running process keeps: queues, caches and background loops."""
