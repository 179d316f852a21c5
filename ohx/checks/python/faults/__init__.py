"""Small faults in source, and whether tests notice them."""
