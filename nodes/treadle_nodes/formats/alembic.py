"""Alembic as a format. Its library is an extra, and is imported only when it is needed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

from treadle_nodes.formats.errors import Unfit
from treadle_nodes.formats.file_format import Animation, Source, Target
from treadle_nodes.formats.marks import MARK, head_of
from treadle_ogn import Bundle


def read(source: Source) -> Bundle:
    with _library():
        from treadle_nodes.formats.alembic_read import read_alembic

        _check_head(source.path)
        return read_alembic(source)


def animate(target: Target) -> Animation:
    with _library():
        from treadle_nodes.formats.alembic_write import AlembicWriter

    return AlembicWriter(target)


def is_ours(path: Path) -> bool:
    return _info(path).get("appName") == MARK


def note_of(path: Path) -> str:
    return unquote(_info(path).get("userDescription", ""))


def _info(path: Path) -> dict[str, str]:
    with suppress(Unfit), _library():
        from alembic3d import Abc

        _check_head(path)
        return dict(Abc.GetArchiveInfo(Abc.IArchive(str(path))))
    return {}


def _check_head(path: Path) -> None:
    if (head := head_of(path)).startswith(b"\x89HDF"):
        raise Unfit("it is in Alembic's old HDF5 form; export it as Ogawa")
    if not head.startswith(b"Ogawa\xff"):
        raise Unfit("it is not an Alembic file, or was never finished")


@contextmanager
def _library() -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise Unfit("Alembic needs Treadle's extra 'alembic'; install it with: pip install alembic3d") from None
    except (RuntimeError, UnicodeDecodeError) as error:
        raise Unfit(f"it is cut short or corrupt: {' '.join(str(error).split())[-200:]}") from None
