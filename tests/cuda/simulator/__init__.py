"""A stand-in for the NVIDIA driver that interprets PTX. It proves logic, and says nothing of real hardware."""
