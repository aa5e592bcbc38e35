"""Import of a user-defined method from a source file."""

import sys
import traceback
from pathlib import Path
from types import ModuleType

import cloudpickle

from bench.core.errors import BenchError
from bench.core.hashing import compute_hash

_imported_siblings: set[str] = set()


def describe_failure(error: BaseException) -> str:
    """Format an exception from user code as one line."""
    if isinstance(error, SystemExit):
        return (
            f"it called sys.exit({error.code!r}), perhaps through argparse. Move script code "
            'under `if __name__ == "__main__":`.'
        )
    return f"{type(error).__name__}: {error}"


def get_sibling_paths(directory: Path, module_name: str) -> list[Path]:
    """Return the paths that `module_name` would have as a module or a package in `directory`."""
    package = module_name.partition(".")[0]
    if package == "bench":
        return []
    return [directory / f"{package}.py", directory / package]


def import_file(file: str) -> ModuleType:
    """Execute `file` as a module.

    The module, and the sibling modules that it imports, are pickled by value for the workers.
    """
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise BenchError(f"There is no file {file}.")
    module = ModuleType(f"user_method_{compute_hash(str(path))}")
    module.__file__ = str(path)
    while _imported_siblings:  # they may have been edited since the last call
        sys.modules.pop(_imported_siblings.pop(), None)
    previous_modules = set(sys.modules)
    sys.modules[module.__name__] = module
    sys.path.insert(0, str(path.parent))
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:  # user code may raise anything
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        line = f", line {frames[-1].lineno}" if frames else ""
        raise BenchError(f"{file}{line}: {describe_failure(error)}") from error
    finally:
        sys.path.remove(str(path.parent))
    cloudpickle.register_pickle_by_value(module)
    for name in sorted(sys.modules.keys() - previous_modules):
        source = getattr(sys.modules[name], "__file__", None)
        if source and any(map(Path(source).is_relative_to, get_sibling_paths(path.parent, name))):
            cloudpickle.register_pickle_by_value(sys.modules[name])
            _imported_siblings.add(name)
    return module
