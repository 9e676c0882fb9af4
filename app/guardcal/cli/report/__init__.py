"""`guardcal report`: a period, in the terminal or as one printable page."""
