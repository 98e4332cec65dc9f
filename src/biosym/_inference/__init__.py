"""What the data say about a fitted law: its name, intervals, rivals and verdict."""
