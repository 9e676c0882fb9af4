"""`guardcal backtest`: what the service would have done with a log."""
