"""The intermediate form, and the passes that simplify it."""
