"""The geometry names that `treadle` exports."""

__all__: list[str] = []
