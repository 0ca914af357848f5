"""Process monitoring with T² and Q."""
