"""The only code that knows Ray: start-up, placement and the jobs."""
