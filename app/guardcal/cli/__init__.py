"""The command line. Commands defer their heavy imports, so that `--help` is quick."""
