"""The versions of the code and libraries that a run was made with."""

import hashlib
import platform
from importlib import metadata, util
from pathlib import Path

LIBRARIES = ("reverie", "ray", "torch", "gymnasium", "ale-py", "numpy", "numba", "zstandard", "box2d-py", "cma")
FOLDERS = (
    "",
    ".cluster",
    ".actors",
    ".learner",
    ".evolution",
    ".replay_server",
    ".reporting",
    ".models",
    ".environments",
    ".experiment",
)


def _source_digest() -> str:
    """Tells two checkouts apart where the version number does not, edits that were never committed included."""
    digest = hashlib.sha256()
    for folder in FOLDERS:
        spec = util.find_spec(f"reverie{folder}")
        assert spec and spec.origin
        for path in sorted(Path(spec.origin).parent.glob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def versions() -> dict[str, str]:
    installed = {name: found.version for name in LIBRARIES for found in metadata.distributions(name=name)}
    return {**installed, "reverie_source_sha256": _source_digest(), "python": platform.python_version()}
