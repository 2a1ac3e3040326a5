"""The cuda names that `treadle` exports."""

__all__: list[str] = []
