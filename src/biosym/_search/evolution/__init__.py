"""Population searches over expression trees."""
