"""Modules beside an experiment, which run as they now stand on the disk."""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

import psutil


class _SourceLoader(SourceFileLoader):
    """Ignores .pyc files, which miss an edit that keeps a file's size within the same second."""

    source: bytes | None = None

    def get_code(self, fullname: str) -> CodeType:
        self.source = self.get_data(self.path)
        return self.source_to_code(self.source, self.path)


class _Finder:
    """Looks in a folder after ``sys.path``. It stays installed, for imports inside functions."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path or [*sys.path, str(self.folder)])
        if spec is None or not self.holds(spec):
            return None
        if spec.origin:
            spec.loader = _SourceLoader(name, spec.origin)
        return spec

    def holds(self, spec: ModuleSpec) -> bool:
        """Whether a module is source that the folder itself offers under that name."""
        if spec.name.partition(".")[0] == "itcb_jax":
            return False
        stem = self.folder.joinpath(*spec.name.split("."))
        if spec.origin is None:
            return str(stem) in (spec.submodule_search_locations or ())
        files = stem.with_name(f"{stem.name}.py"), stem / "__init__.py"
        origin = Path(spec.origin)
        return any(origin.name == x.name and origin.resolve() == x.resolve() for x in files)


def look_in(folder: Path) -> None:
    """Let imports find the folder's modules, and forget those that are out of date."""
    finder = _Finder(folder.resolve())
    earlier = [x for x in sys.meta_path if isinstance(x, _Finder)]
    sys.meta_path[:] = [x for x in sys.meta_path if x not in earlier]
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    importlib.invalidate_caches()

    specs = [
        spec
        for name, module in list(sys.modules.items())
        # Not by getattr, which would wake lazy modules.
        if isinstance(module, ModuleType)
        and (spec := object.__getattribute__(module, "__dict__").get("__spec__"))
        and spec.name == name
    ]
    here = [spec for spec in specs if finder.holds(spec)]
    # Another experiment's helpers may have the names of this one's.
    stale = [
        spec
        for spec in specs
        if any(x.folder != finder.folder and x.holds(spec) for x in earlier)
        and (spec.origin is None or isinstance(spec.loader, _SourceLoader))
    ]
    # Any of them may hold on to the edited one. If none is edited, what a script set in them stays.
    if any(map(_is_edited, here)):
        stale += here
    for spec in stale:
        sys.modules.pop(spec.name, None)


def _is_edited(spec: ModuleSpec) -> bool:
    if spec.origin is None:
        return False
    if not (file := Path(spec.origin)).is_file():
        return True
    if isinstance(spec.loader, _SourceLoader):
        return file.read_bytes() != spec.loader.source
    # A script or notebook imported it, at some time since the process began.
    return bool(max(file.stat().st_mtime, file.stat().st_ctime) > psutil.Process().create_time())


def load(name: str, folder: Path) -> ModuleType:
    """The folder's file of this name, run afresh, or else the module that ``import`` gives."""
    if not (path := folder.resolve() / f"{name}.py").is_file():
        return importlib.import_module(name)
    # Not by its own name, which could be that of a module that is installed.
    loader = _SourceLoader(f"experiment_module_{name}", str(path))
    spec = importlib.util.spec_from_file_location(loader.name, path, loader=loader)
    assert spec is not None
    # Pickling a class by value goes through its module's entry.
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module
