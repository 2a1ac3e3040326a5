"""From a kernel's text to the intermediate form."""
