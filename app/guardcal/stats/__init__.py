"""Pure statistics: no clock, I/O or settings."""
