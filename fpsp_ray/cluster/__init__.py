"""Everything that runs on Ray: start-up, training actors, image passes, scoring trials and the search."""
