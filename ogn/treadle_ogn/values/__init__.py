"""The types of ports, and the values that they store and carry."""
