"""The named laws and systems, as data, and their forms for one table."""
