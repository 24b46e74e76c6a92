"""Check that every dependency has a wheel for each platform and supported Python, so that installing needs no compiler.

`python -m validation.wheels` needs uv. It only resolves versions, and runs nothing on those platforms.
"""

import sys

from validation.environments import PYTHONS, resolve

PLATFORMS = {
    "Linux on x86-64": "x86_64-manylinux_2_28",
    "Windows on x86-64": "x86_64-pc-windows-msvc",
    "macOS on Apple silicon": "aarch64-apple-darwin",
    "macOS on Intel": "x86_64-apple-darwin",
}
UNSUPPORTED = {("macOS on Intel", "3.14")}  # Numba's wheels for Intel Macs end at Python 3.13
_FOR_TESTS = ("--extra", "test", "--no-binary", "odfpy")  # which has no wheel, and is pure Python


def main() -> int:
    surprises = 0
    for name, platform in PLATFORMS.items():
        for python in PYTHONS:
            resolved = resolve("--python-platform", platform, "--python-version", python, *_FOR_TESTS)
            has_wheels = resolved.returncode == 0
            print(f"{name}, Python {python}: {'resolves' if has_wheels else 'does not resolve'}")
            if has_wheels == ((name, python) in UNSUPPORTED):
                print(resolved.stderr or "It is listed as unsupported.")
                surprises += 1
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
