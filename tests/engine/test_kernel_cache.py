"""A cache that is damaged, or cannot be written, costs a compilation and nothing else."""

import os
import subprocess
import sys

import pytest

from polyarm.engine.rows.survival import clocks, laws, loops

PROGRAM = """
from polyarm.engine.simd import compiling

@compiling.entry
def triple(x):
    return 3 * x

compiling.on_first_compilation(lambda: print("compiling for the cache"))
compiling._ENGINE = "__main__"  # so that it takes this function for one of the engine's
print(triple(2), triple(0.5), sum(triple.stats.cache_hits.values()))
"""
COMPILED, LOADED = "compiling for the cache\n6 1.5 0\n", "6 1.5 2\n"


def run(folder, program=PROGRAM, **variables):
    script = folder / "program.py"
    if not script.exists():
        script.write_text(program)
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | variables
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, env=environment, check=True)
    return done.stdout, done.stderr


def scrambled(content):
    """Some of the machine code, which leaves a sound pickle."""
    start = len(content) // 4
    return content[:start] + bytes(byte ^ 1 for byte in content[start : start + 8]) + content[start + 8 :]


@pytest.mark.parametrize(("pattern", "damage"), [("*.nbi", lambda content: b""), ("*.nbc", scrambled)])
def test_a_damaged_cache_is_rebuilt(tmp_path, pattern, damage):
    assert run(tmp_path) == (COMPILED, "")
    for path in tmp_path.rglob(pattern):
        path.write_bytes(damage(path.read_bytes()))
    assert run(tmp_path) == (COMPILED, "")
    assert run(tmp_path) == (LOADED, "")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not find its cache folder from these variables")
def test_with_no_folder_for_a_cache_it_compiles_in_memory_and_says_so_once(tmp_path):
    (blocked := tmp_path / "__pycache__").write_text("")
    out, error = run(tmp_path, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert out == "6 1.5 0\n"
    assert (error.count("\n"), error.count("NUMBA_CACHE_DIR")) == (1, 1)


def test_a_cache_on_a_full_disk_is_done_without(tmp_path):
    pytest.importorskip("resource")
    out, error = run(tmp_path, "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))" + PROGRAM)
    assert out == COMPILED
    assert (error.count("\n"), error.count("NUMBA_CACHE_DIR")) == (1, 1)


def test_kernels_from_one_factory_have_names_that_do_not_rest_on_the_order_of_compilation():
    """Cached by separate processes under one symbol, one family's kernel would run for another's."""
    made = [loops.of_patients(clock, laws.EXTREME_VALUE) for clock in (clocks.POWER, clocks.GOMPERTZ)]
    assert made[0].py_func.__qualname__ != made[1].py_func.__qualname__
