"""Builds a stand-in libnvidia-ml.so.1, which the real pynvml loads through LD_LIBRARY_PATH."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

# From nvml.h.
ADAPTIVE, PREFER_MAXIMUM, AUTO = 0, 1, 2
NO_PERMISSION, GPU_IS_LOST, VERSION_MISMATCH = 4, 15, 18


def build(folder, state=None, old_driver=False):
    """Compile into `folder`. `state` is the state folder where the library will run, unless
    NVML_STANDIN_STATE names another there."""
    folder.mkdir(parents=True, exist_ok=True)
    library = folder / "libnvidia-ml.so.1"
    subprocess.run(
        [
            *("cc", "-shared", "-fPIC", "-Wall", "-Werror", f'-DSTATE="{state or folder}"'),
            *(["-DOLD_DRIVER"] if old_driver else []),
            *(f"-Wl,-soname,{library.name}", "-o", library, Path(__file__).with_suffix(".c")),
        ],
        check=True,
    )
    return library


@dataclass(frozen=True)
class State:
    """The stand-in driver's state; standin.c has the keys. Every user of it must be able to write
    to the folder, which therefore must not be sticky."""

    folder: Path

    def set(self, gpu=0, **values):
        for key, value in values.items():
            draft = self.folder / "draft"
            draft.write_text(f"{value}\n")
            draft.replace(self.folder / f"{gpu}.{key}")

    def get(self, key, gpu=0, otherwise=0):
        path = self.folder / f"{gpu}.{key}"
        return int(path.read_text()) if path.exists() else otherwise

    def mode(self, gpu=0):
        return self.get("mode", gpu, AUTO)
