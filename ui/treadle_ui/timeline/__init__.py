"""The timeline: playing, scrubbing and keyframes."""
