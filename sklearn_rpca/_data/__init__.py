"""From the user's tables to checked rows, and from results to labelled frames."""
