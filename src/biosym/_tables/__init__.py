"""Read files as laboratories save them, and get numbers out of tables."""
