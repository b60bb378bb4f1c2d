"""Builds the Cython modules. Everything else about the package is in setup.cfg."""

import os
import shutil
import threading
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

COMPILED_FOLDERS = [Path("tuples"), Path("storage"), Path("query"), Path("query/kernel")]
STAGE = Path("build/cython")
DIRECTIVES = {"language_level": 3, "boundscheck": False, "wraparound": False, "cdivision": True, "auto_pickle": False}
# Cells are read both as integers and as doubles, and a fused multiply-add would make results depend on the processor.
C_FLAGS = ["-O2", "-g0", "-ftree-vectorize", "-fno-strict-aliasing", "-ffp-contract=off"]
# These come last, and so can override the others, as CFLAGS cannot.
C_FLAGS += os.environ.get("TICKPLANT_CFLAGS", "").split()
CYTHON_LOCK = threading.Lock()


def stage_sources() -> None:
    """Cython finds `tickplant.tuples.column` only in a tree of that shape, which the checkout is not."""
    for folder in COMPILED_FOLDERS:
        target = STAGE / "tickplant" / folder
        target.mkdir(parents=True, exist_ok=True)
        for package in [folder, *folder.parents]:
            (STAGE / "tickplant" / package / "__init__.py").touch()
        for source in [*folder.glob("*.pyx"), *folder.glob("*.pxd")]:
            shutil.copy2(source, target)


class BuildKernel(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = (os.cpu_count() or 1) + 1

    def run(self) -> None:
        # An editable install builds in a temporary folder, and so would compile everything every time.
        given = self.build_lib
        self.build_lib = "build/editable" if self.editable_mode else given
        super().run()
        self.build_lib = given

    def build_extensions(self) -> None:
        stage_sources()
        super().build_extensions()

    def build_extension(self, extension: Extension) -> None:
        """In several threads, so that one module is translated while others are compiled."""
        staged = Extension(extension.name, [str(STAGE / "tickplant" / extension.sources[0])])
        with CYTHON_LOCK:
            [translated] = cythonize([staged], include_path=[str(STAGE)], compiler_directives=DIRECTIVES)
        extension.sources = translated.sources
        super().build_extension(extension)


setup(
    cmdclass={"build_ext": BuildKernel},
    ext_modules=[
        Extension(".".join(["tickplant", *folder.parts, source.stem]), [str(source)], extra_compile_args=C_FLAGS)
        for folder in COMPILED_FOLDERS
        for source in sorted(folder.glob("*.pyx"))
    ],
)
