"""The one place that imports Paddle first, and undoes what that import does to a process."""

import os
import signal
import sys
import threading
import warnings
from importlib.util import find_spec
from typing import Any

from serving.cpu import choose_mkl_kernels
from serving.cuda_libraries import link_cuda_libraries
from serving.errors import MissingPackageError, ServingError


def paddle_is_installed() -> bool:
    """The links of `link_cuda_libraries` outlive an uninstall, and their folder imports as an empty package."""
    spec = find_spec("paddle")
    return spec is not None and spec.origin is not None


def import_paddle() -> Any:
    # Importing scikit-learn or joblib turns this off. Paddle's OpenMP reads it when it first runs, and a fork would
    # then wait for threads that it lacks.
    os.environ["KMP_INIT_AT_FORK"] = "TRUE"
    if getattr(sys.modules.get("paddle"), "__file__", None):
        return sys.modules["paddle"]
    # Paddle 2.6 exports its own zlib symbols. If it is the first to load libz, later imports segfault.
    import zlib  # noqa: F401

    choose_mkl_kernels()
    link_cuda_libraries()
    # Paddle's log is mostly noise. What it says about a GPU reaches the user through serving.gpu_check.
    os.environ.setdefault("GLOG_minloglevel", "2")
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "No ccache found")
            import paddle
    except ImportError as error:
        if error.name == "paddle":
            raise MissingPackageError("PaddlePaddle") from None
        raise ServingError(f"PaddlePaddle is installed but does not import: {error}") from None
    if not paddle_is_installed():
        del sys.modules["paddle"]
        raise MissingPackageError("PaddlePaddle")
    # Paddle answers SIGTERM with a C++ stack dump and dies, which would skip all cleaning up.
    if on_terminate is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_terminate)
    return paddle
