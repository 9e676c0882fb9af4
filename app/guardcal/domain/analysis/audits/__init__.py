"""What a sample of scores can and cannot show: across sources, between rules, in a red team."""
