"""From what a user passes to checked time courses and equations."""
