"""The report as HTML, for `guardcal report --html` and for the dashboard."""
