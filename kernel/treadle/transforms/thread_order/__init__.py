"""Learning where a kernel's threads may meet, and keeping their order there."""
