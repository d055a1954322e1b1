"""Which matrix kernels NumPy's OpenBLAS uses."""

import os
import sys
from pathlib import Path
from typing import Optional

_CPU_INFO = Path("/proc/cpuinfo")
_NEEDED_FLAGS = {"SkylakeX": {"avx512f", "avx512dq", "avx512bw", "avx512vl"}, "Haswell": {"avx2", "fma"}}


def kernels_for(cpu_info: str) -> Optional[str]:
    """The fastest that this CPU's instructions allow, if it is one with AVX2."""
    flags = set(cpu_info.split())
    return next((name for name, needed in _NEEDED_FLAGS.items() if needed <= flags), None)


def choose_kernels() -> None:
    """Python 3.7's OpenBLAS is from 2021, and is two to four times as slow as it could be on newer CPUs.

    It reads the variable when NumPy is first imported. A value of the user's stays.
    """
    if sys.version_info < (3, 8) and "numpy" not in sys.modules and _CPU_INFO.exists():
        kernels = kernels_for(_CPU_INFO.read_text())
        if kernels:
            os.environ.setdefault("OPENBLAS_CORETYPE", kernels)
