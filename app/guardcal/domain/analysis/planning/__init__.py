"""The planners. Each answer carries its inputs, and the sentence that its number earns."""
