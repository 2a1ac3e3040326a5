"""The geometry model that formats, nodes, the viewport and hosts share. See docs/geometry.md."""
