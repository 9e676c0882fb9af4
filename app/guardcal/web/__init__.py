"""The HTTP server: what the API and the dashboard share, and the application."""
