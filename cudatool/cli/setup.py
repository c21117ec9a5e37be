"""Defines the `setup` command, which installs the GPU dependencies and tests them."""

import sys

import click

from cudatool.cli.console import print_stderr
from cudatool.core.errors import CudatoolError, DeviceError


@click.command()
@click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")
@click.option("--dry-run", is_flag=True, help="Only list what would be installed.")
@click.option(
    "--cuda",
    type=click.IntRange(12),
    metavar="MAJOR",
    help="Install for this CUDA version, as on a login node or in a container. Default: the local driver's.",
)
@click.option("--codec", type=click.Choice(["cpu", "gpu"]), help="With gpu, also install nvJPEG. Default: cpu.")
def setup(yes: bool, dry_run: bool, cuda: int | None, codec: str | None) -> None:
    """Install PyCUDA, and a CUDA compiler if none is found, into this Python environment.

    Then test the GPU, and precompile the most common kernels.

    \b
    Examples:
      cudatool setup --dry-run --cuda 13
    """
    from cudatool.backends.cuda import libcuda
    from cudatool.backends.cuda.installation import Installation
    from cudatool.tools.setup import Installer, warmup

    installation = Installation(cuda_version=(cuda, 0) if cuda else None, probe_policy="again")
    if libcuda.initialize_driver() is None and not cuda:
        problem = next(installation.iter_problems())
        raise DeviceError(f"{problem}. To install for another machine, add --cuda 13 or --cuda 12")
    installer = Installer.from_installation(installation, needs_nvjpeg=codec == "gpu")
    if steps := installer.describe_steps():
        heading = f"This installs into the Python at {sys.prefix}, and changes no other package:"
        print_stderr("\n  ".join([heading, *steps]))
    else:
        print_stderr(f"PyCUDA{', nvJPEG' * (codec == 'gpu')} and a CUDA compiler are installed already.")
    if dry_run:
        return
    if steps:
        installer.check_tools()
        if not yes and not _ask_confirmation():
            raise CudatoolError("nothing was installed; answer y, or add --yes")
        installer.install_components()
    if not installation.gpu:
        print_stderr(
            "Installed, but not tested, because no GPU was found. Run `cudatool devices` to check the installation."
        )
    elif failed_command := warmup.find_failing_job():
        raise DeviceError(
            f"the installation finished, but `cudatool {failed_command}` failed on the GPU; see `cudatool devices`"
        )
    else:
        print_stderr(f"Installed, and tested on the {installation.gpu.name}. The most common kernels are in the cache.")


def _ask_confirmation() -> bool:
    click.echo("Continue? [y/N] ", nl=False, err=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
