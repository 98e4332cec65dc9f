"""What the scientist already knows, as it enters `discover`: checked, searched with, and held to."""
