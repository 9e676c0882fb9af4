"""Reading users' tables of scores and labels. Start at `options` and `scores`."""
