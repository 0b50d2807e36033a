"""Run the turingas assembler itself, if the user has installed it."""

import contextlib
import io
import tempfile
import warnings
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from sassbench.arch import Arch
from sassbench.errors import SassbenchError

INSTALL_COMMAND = "pip install git+https://github.com/daadaada/turingas@f7c1a74ebe6bc2ac51920b0fee29e27767f81724"


class TuringasRefusal(SassbenchError):
    """turingas cannot assemble a kernel, or would change what it means."""


def is_installed() -> bool:
    return find_spec("turingas") is not None and find_spec("turingas.turas") is not None


def run_turingas(source: str, arch: Arch, name: str) -> bytes:
    """Assemble a cubin as turingas's command line does, but without running embedded Python. Raises TuringasRefusal."""
    with warnings.catch_warnings(action="ignore"):  # its patterns have escapes that Python now warns of
        turas, cubins = import_module("turingas.turas"), import_module("turingas.cubin")
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        path = Path(folder) / "kernel.cubin"
        try:
            source, registers = turas.SetRegisterMap(source)
            source, parameters = turas.SetParameterMap(source)
            source, constants = turas.SetConstsMap(source)
            kernel = turas.assemble(turas.ReplaceRegParamConstMap(source, registers, parameters, constants))
            cubin = cubins.Cubin(arch=arch.number)
            cubin.add_kernel(kernel, name.encode(), parameters, constants)
            cubin.Write(str(path))
        except KeyError as error:
            raise TuringasRefusal(f"turingas does not know {error.args[0]}") from None
        except Exception as error:  # it has no exception class of its own
            raise TuringasRefusal(f"turingas refuses it: {str(error).strip()}") from None
        return path.read_bytes()
