"""CMA-ES, and the fitness of a population."""
