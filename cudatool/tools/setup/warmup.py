"""Runs common jobs on small random inputs, to test the GPU and fill the kernel cache."""

import os
import subprocess
import sys

from cudatool.core.threads import get_core_count, map_in_threads

_MAX_CONCURRENT_JOBS = 4  # each process holds a CUDA context
JOBS = (
    "add",
    "gray --size 1080x1920x3",
    "gray --size 1080x1920x4",
    "blur --size 1080x1920x3",
    "transpose --size 1080x1920x3 --dtype uint8 --axes 1,0,2",
    *(
        f"{name} --size {side} --dtype {dtype}"
        for name, side in (("matmul", 2048), ("matmul", 64), ("transpose", "1024x2048"))
        for dtype in ("float32", "float64")
    ),
    "add --dtype float64",
)


def find_failing_job() -> str | None:
    """Run `JOBS`, and return the first that fails, if any."""

    def is_failing(job: str) -> bool:
        command = [sys.executable, "-m", "cudatool", *job.split(), "--device", "cuda", "--quiet"]
        return bool(subprocess.run(command, env=os.environ | {"CUDATOOL_SERVER": "off"}).returncode)

    first_job, *other_jobs = JOBS
    if is_failing(first_job):  # run it alone, or every job would print the same error
        return first_job
    with map_in_threads(is_failing, other_jobs, min(get_core_count(), _MAX_CONCURRENT_JOBS)) as failures:
        return next((job for job, failed in zip(other_jobs, failures, strict=True) if failed), None)
