"""What routes call to change something. Each runs a workflow, then updates this process."""
