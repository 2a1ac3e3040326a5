"""The node canvas: a view of the graph model, built on qtpynodeeditor."""

import os

# qtpynodeeditor reaches Qt through qtpy, which would otherwise take any binding that is installed.
os.environ["QT_API"] = "pyside6"
