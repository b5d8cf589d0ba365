"""Bounds the threads of OpenCV and BLAS, which would otherwise each take every core."""

from contextlib import ExitStack
from functools import cache

import cv2
from threadpoolctl import ThreadpoolController

_pools = cache(ThreadpoolController)


def limit_threads(threads: int) -> ExitStack:
    """Takes effect at once, for the whole process. In a `with`, it lasts for that block only."""
    undo = ExitStack()
    undo.callback(cv2.setNumThreads, cv2.getNumThreads())
    cv2.setNumThreads(threads)
    # Our matrices are small, and an idle BLAS thread spins.
    undo.enter_context(_pools().limit(limits=1, user_api="blas"))
    return undo
