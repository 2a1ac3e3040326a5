"""The properties panel and its value editors."""
