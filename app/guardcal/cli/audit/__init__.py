"""`guardcal audit`: both audits on a file, as text, JSON or one HTML page."""
