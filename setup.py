"""Build the compiled loops; the metadata is in pyproject.toml."""

import os
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CHECKED = bool(os.environ.get("SKLEARN_RPCA_SANITIZE"))


class BuildBesideSource(build_ext):
    """Leave a copy in the checkout, which shadows the installed package."""

    def build_extension(self, extension: Extension) -> None:
        """Add the flags that let GCC and Clang vectorise the loops."""
        if self.compiler.compiler_type == "unix":
            checks = ["-fsanitize=address,undefined"] if CHECKED else []
            # These come after CFLAGS. At link time they keep out the start-up code that
            # would flush small numbers to zero for the whole process.
            exact = ["-O3", "-fno-fast-math", "-fno-unsafe-math-optimizations"]
            flags = [*exact, "-fopenmp-simd", "-fno-math-errno", "-fno-trapping-math"]
            extension.extra_compile_args = [*flags, "-g" if CHECKED else "-g0", *checks]
            extension.extra_link_args = [*exact, *checks]
        super().build_extension(extension)

    def run(self) -> None:
        """Build, then copy."""
        super().run()
        self.copy_extensions_to_source()


extensions = [
    Extension(
        source.removesuffix(".pyx").replace("/", "."),
        [source],
        include_dirs=["sklearn_rpca/_numerics", os.path.dirname(source)],
        depends=sorted(glob("sklearn_rpca/*/*.h")),
    )
    for source in (
        "sklearn_rpca/_numerics/loops.pyx",
        "sklearn_rpca/_recursive/compiled.pyx",
    )
]
setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build",
        compiler_directives={"boundscheck": CHECKED, "freethreading_compatible": True},
    ),
    cmdclass={"build_ext": BuildBesideSource},
)
