"""The gradients names that `treadle` exports."""

__all__: list[str] = []
