"""A test that was seen to fail stays watched: record it, find it again, and run it on today's source."""
