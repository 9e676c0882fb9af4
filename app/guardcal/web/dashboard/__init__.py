"""The pages. They read through queries, and act through the commands that the API uses."""
