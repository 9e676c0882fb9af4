"""`guardcal import`: check the whole file, decide the streams, then send."""
