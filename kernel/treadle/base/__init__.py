"""What every other part needs, and the one home of what differs by platform."""
