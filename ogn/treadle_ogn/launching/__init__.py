"""What a running node sees, and the way of its launches to a device."""
