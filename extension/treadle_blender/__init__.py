"""The Blender extension; see docs/blender.md. Importing it needs no `bpy`, so the engine can share its protocol."""

__all__ = ["register", "unregister"]


def register() -> None:
    from . import registration

    registration.register()


def unregister() -> None:
    from . import registration

    registration.unregister()
