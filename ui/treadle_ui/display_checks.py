"""Checking that Qt can open a window here. Where it cannot, Qt itself would abort the process."""

import ctypes
import os
import re
import sys
from pathlib import Path

from treadle_ui.errors import EditorUnavailable

_QT_PACKAGES = "libegl1 libgl1 libx11-6 libdbus-1-3 libfontconfig1 libfreetype6 libglib2.0-0 libxkbcommon0"
_X11_PACKAGES = (
    "libx11-xcb1 libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-randr0 "
    "libxcb-render0 libxcb-render-util0 libxcb-shape0 libxcb-shm0 libxcb-sync1 libxcb-util1 libxcb-xfixes0 libxcb-xkb1"
)


def missing_library(error: Exception, related: str) -> EditorUnavailable:
    """Name the package of the library in a loader's error, then the others that tend to be missing with it."""
    found = re.search(r"(lib[\w.+-]+?)\.so\.(\d+): cannot open", str(error))
    if not found:
        return EditorUnavailable(f"Qt cannot be loaded: {error}")
    library, version = found.groups()
    stem = "libglib2.0" if library.endswith("-2.0") else library.lower()
    package = f"{stem}-{version}" if stem[-1].isdigit() else stem + version
    packages = " ".join(dict.fromkeys([package, *related.split()]))
    return EditorUnavailable(
        f"the editor needs the system library {library}.so.{version}, from the package {package}. "
        f"On Debian or Ubuntu, run: sudo apt install {packages}"
    )


def require_qt() -> None:
    try:
        import PySide6.QtWidgets  # noqa: F401
    except ImportError as error:
        raise missing_library(error, f"{_QT_PACKAGES} fonts-dejavu-core {_X11_PACKAGES}") from error


def require_x11_libraries() -> None:
    from PySide6.QtCore import QLibraryInfo

    plugin = Path(QLibraryInfo.path(QLibraryInfo.LibraryPath.PluginsPath), "platforms", "libqxcb.so")
    try:
        ctypes.CDLL(str(plugin))
    except OSError as error:
        raise missing_library(error, _X11_PACKAGES) from error


def require_display() -> None:
    platform = os.environ.get("QT_QPA_PLATFORM") or ("wayland" if os.environ.get("WAYLAND_DISPLAY") else "xcb")
    if sys.platform != "linux" or platform != "xcb":
        return
    advice = "Use a desktop, `ssh -X`, or xvfb-run from the package xvfb; `treadle run` needs no display"
    if not os.environ.get("DISPLAY"):
        raise EditorUnavailable(f"the editor needs a display, and DISPLAY is not set. {advice}")
    require_x11_libraries()
    xcb = ctypes.CDLL("libxcb.so.1")
    xcb.xcb_connect.restype = ctypes.c_void_p
    connection = ctypes.c_void_p(xcb.xcb_connect(None, None))
    failed = xcb.xcb_connection_has_error(connection)
    xcb.xcb_disconnect(connection)
    if failed:
        raise EditorUnavailable(f"the editor cannot open the display {os.environ['DISPLAY']}. {advice}")
