"""The NetCDF file of a saved fit: its format version, its checksum, and reading that trusts nothing in it."""

import hashlib
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from polyarm.arrays import Bools
from polyarm.errors import DataError, InputError
from polyarm.files import SAVED_FIT, Input, PathLike, check_output, write_bytes
from polyarm.rendering.characters import harmless
from polyarm.version import __version__

if TYPE_CHECKING:
    import xarray as xr

    from polyarm.results.named_draws import Quantity

FORMAT = 1
FORMAT_WITH_ROWS = 2  # it may hold patients' rows, and its record names its `kind`
SAMPLE = ("chain", "draw")
GROUPS = ("posterior", "sample_stats", "observed_data", "parameters", "polyarm", "patient_rows", "population")
NETWORK_KIND = "network"

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_HDF5_ERRORS = (OSError, KeyError, RuntimeError, TypeError, ValueError, OverflowError)


def is_container(path: Path) -> bool:
    """Whether it begins as HDF5 does. A pipe is left unread."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(_SIGNATURE)) == _SIGNATURE


def damaged(path: Path, reason: object) -> DataError:
    return DataError(f"{path} is damaged, or was changed after it was saved: {reason}. Fit the data again.")


def _unreadable(path: Path, error: Exception) -> DataError:
    return damaged(path, "it is truncated" if "truncated" in str(error) else error)


@contextmanager
def loading(path: Path) -> Iterator[None]:
    """Whatever is wrong with the contents of the file becomes a `DataError`."""
    try:
        yield
    except InputError as error:
        raise DataError(f"{path} cannot be loaded: {error}") from None
    except KeyError as error:
        raise damaged(path, f"it lacks {error}") from None
    except (ValueError, TypeError, IndexError, AttributeError, RecursionError, OverflowError) as error:
        raise damaged(path, error) from None


def _arrays(file: Any, size: int) -> dict[str, NDArray[Any]]:
    """Every variable of fixed width. Labels, whose length is not known beforehand, are in the record too."""
    import h5py

    found = {}

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and name.split("/")[0] in GROUPS and item.dtype.kind in "fiuS":
            found[name] = item

    file.visititems(note)  # which follows no link to another file
    stored = {name: item for name, item in sorted(found.items()) if item.id.get_storage_size()}
    if any(item.chunks or item.external or item.is_virtual for item in stored.values()):
        raise ValueError("its variables are compressed or lie in other files")
    if sum(item.dtype.itemsize * np.prod(item.shape, dtype=float) for item in stored.values()) > size:
        raise ValueError("its variables claim to be larger than the file")
    return {name: np.asarray(item[()]) for name, item in stored.items()}


def checksum(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    digest = hashlib.sha256()
    for name, values in arrays.items():
        digest.update(f"{name} {values.dtype.str} {values.shape}".encode())
        digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest().encode()


def seal(image: Path | io.BytesIO, version: int = FORMAT, kind: str = "") -> None:
    """Add the format version, and the checksum of the variables as they read back."""
    import h5py

    with h5py.File(image, "r+") as file:
        file.attrs["polyarm_format"] = version
        if kind:
            file.attrs["polyarm_kind"] = np.bytes_(kind)
        file.attrs["polyarm_version"] = np.bytes_(__version__)
        file.attrs["polyarm_sha256"] = np.bytes_(checksum(_arrays(file, file.id.get_filesize())))


def netcdf_labels(names: Sequence[str]) -> NDArray[Any]:
    return np.array([harmless(name) for name in names], object)  # NetCDF cannot hold a null character


def common_groups(
    quantities: Mapping[str, "Quantity"], diverged: Bools, parameters: "xr.Dataset", record: Mapping[str, Any]
) -> dict[str, "xr.Dataset"]:
    """The groups that hold no data."""
    import xarray as xr

    variables = {}
    for name, quantity in quantities.items():
        about = {"long_name": harmless(quantity.meaning)}
        if free := [", ".join(labels) for labels, _, bounded in quantity.columns() if not bounded]:
            about["not_bounded"] = harmless("; ".join(free))
        coordinates = {axis: netcdf_labels(labels) for axis, labels in quantity.axes.items()}
        variables[name] = xr.DataArray(quantity.draws, coordinates, (*SAMPLE, *coordinates), attrs=about)
    library = {"inference_library": "polyarm", "inference_library_version": __version__}
    sample = {name: np.arange(size) for name, size in zip(SAMPLE, diverged.shape, strict=True)}
    return {
        "posterior": xr.Dataset(variables, sample, library),
        "sample_stats": xr.Dataset({"diverging": (SAMPLE, diverged)}, sample),
        "parameters": parameters.assign_coords(sample),
        "polyarm": xr.Dataset({"record": np.bytes_(json.dumps(record))}),
    }


def write_container(
    path: PathLike, groups: Mapping[str, "xr.Dataset"], *inputs: Input, version: int = FORMAT, kind: str = ""
) -> None:
    """The file is built in memory, as the HDF5 library crashes the process when a disk is full."""
    import xarray as xr

    check_output(path, *inputs, kind=SAVED_FIT)
    image = io.BytesIO()
    xr.DataTree.from_dict(dict(groups)).to_netcdf(image, engine="h5netcdf")
    seal(image, version, kind)
    write_bytes(path, image.getbuffer())


def _attribute(file: Any, name: str, kinds: str) -> Any:
    """One number or one text of fixed width; None if it is absent or anything else."""
    held = file.attrs.get_id(name) if name in file.attrs else None
    return (
        np.asarray(file.attrs[name]).item() if held and held.dtype.kind in kinds and held.shape in ((), (1,)) else None
    )


def holds_trial(path: Path) -> bool:
    """Whether it claims to be a saved trial. `load_trial` refuses a later version's other kinds."""
    if not is_container(path):
        return False
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            is_network = _attribute(file, "polyarm_kind", "S") == NETWORK_KIND.encode()
            return _attribute(file, "polyarm_format", "iu") == FORMAT_WITH_ROWS and not is_network
    except _HDF5_ERRORS as error:
        raise _unreadable(path, error) from None


def read_container(path: Path) -> dict[str, NDArray[Any]]:
    """The variables, by names such as `parameters/coefficient`."""
    import h5py

    foreign = DataError(f"{path} is not a fit that polyarm saved. Write one with fit.save or --save.")
    if not path.is_file():
        raise DataError(f"There is no file {path}.")
    if not is_container(path):
        raise foreign
    try:
        with h5py.File(path, "r", locking=False) as file:
            version, promised = _attribute(file, "polyarm_format", "iu"), _attribute(file, "polyarm_sha256", "S")
            arrays = _arrays(file, path.stat().st_size) if version in (FORMAT, FORMAT_WITH_ROWS) else {}
    except _HDF5_ERRORS as error:
        raise _unreadable(path, error) from None
    if version is None or version < 1:
        raise foreign
    if version > FORMAT_WITH_ROWS:
        raise DataError(
            f"{path} has format {version}, and polyarm {__version__} reads up to {FORMAT_WITH_ROWS}. Upgrade polyarm."
        )
    if checksum(arrays) != promised:
        raise damaged(path, "its contents do not match its checksum")
    return arrays
