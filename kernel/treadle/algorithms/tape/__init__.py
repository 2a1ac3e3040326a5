"""Recording launches, and running them backwards."""
