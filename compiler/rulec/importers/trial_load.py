"""Have a library load a model file in a process of its own, where a damaged file can crash or hang it harmlessly.

The child runs this file as a script, so it imports nothing of rulec.
"""

import importlib
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

_SECONDS = 60
_SECONDS_PER_BYTE = 1e-6
_MEMORY = 4 << 30
_MEMORY_PER_BYTE = 100
_REFUSED = 3


class LoadFailure(Exception):
    """What went wrong in the child."""


def trial_load(library: str, content: bytes) -> bytes:
    """Have the library load the content and write it out again. XGBoost's copy, which is JSON, is returned."""
    settings = {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with TemporaryDirectory() as folder:
        try:
            done = subprocess.run(
                [sys.executable, "-P", __file__, library, folder],
                input=content,
                capture_output=True,
                timeout=_SECONDS + _SECONDS_PER_BYTE * len(content),
                env=os.environ | settings,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise LoadFailure(f"{library} never finishes loading it") from None
        if done.returncode == _REFUSED:
            raise LoadFailure(Path(folder, "refusal").read_text(encoding="utf-8"))
        if done.returncode:
            raise LoadFailure(f"it crashes {library}")
        return Path(folder, "dump").read_bytes() if library == "xgboost" else b""


def _load(library: str, content: bytes, folder: Path) -> None:
    # These would only slow the import down.
    unwanted = ["sklearn", "matplotlib", "dask", *([] if library == "catboost" else ["pandas"])]
    sys.modules.update(dict.fromkeys(unwanted))  # type: ignore[arg-type]
    module = importlib.import_module(library)
    if sys.platform == "linux":
        import resource

        most, (_, hard) = _MEMORY + _MEMORY_PER_BYTE * len(content), resource.getrlimit(resource.RLIMIT_DATA)
        resource.setrlimit(resource.RLIMIT_DATA, (most if hard == resource.RLIM_INFINITY else min(most, hard), hard))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if library == "xgboost":
        (folder / "dump").write_bytes(module.Booster(model_file=bytearray(content)).save_raw("json"))
    elif library == "lightgbm":
        module.Booster(model_str=content.decode()).model_to_string()
    else:
        (folder / "model").write_bytes(content)
        model = module.CatBoost().load_model(str(folder / "model"), "cbm" if content.startswith(b"CBM1") else "json")
        if not model.get_text_feature_indices() and not model.get_embedding_feature_indices():  # those have no dump
            model.save_model(str(folder / "dump"), format="json")


if __name__ == "__main__":
    try:
        _load(sys.argv[1], sys.stdin.buffer.read(), Path(sys.argv[2]))
    except Exception as error:  # each library has its own errors
        Path(sys.argv[2], "refusal").write_text(str(error) or type(error).__name__, "utf-8", "replace")
        sys.exit(_REFUSED)
