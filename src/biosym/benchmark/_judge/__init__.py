"""Whether a formula is a given law. The judge shares no code with what it judges."""
