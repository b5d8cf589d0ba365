"""A model as a folder: manifest.json, ONNX graphs, plain arrays and a card. Nothing is pickled."""

import glob
import hashlib
import io
import json
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from exine.core.errors import InputError
from exine.core.files import exchange, flush, write_synced
from exine.core.settings import validated
from exine.runtime.inference.device import Device, uses_gpu
from exine.runtime.inference.manifest import FORMAT_VERSION, Graph, Manifest, ShapeRange
from exine.runtime.inference.network import Network, Tensors, open_network

MANIFEST = "manifest.json"
CARD = "card.md"
INT8 = "-int8"
"""Ends the name of a graph's quantised copy, which a CPU runs in its place."""

_FILE_MANAGER_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}

Schema = TypeVar("Schema", bound=BaseModel)


class GraphFile(NamedTuple):
    path: Path
    inputs: Mapping[str, ShapeRange]


class _Version(BaseModel):
    format_version: int


@dataclass(frozen=True)
class Bundle:
    """A model's folder and manifest. It holds no open file, so any thread may use it."""

    folder: Path
    manifest: Manifest

    @property
    def identity(self) -> str:
        """A hash of the manifest, which holds every other file's hash and so covers them all."""
        return _sha256(self.manifest.model_dump_json().encode())[:16]

    @property
    def card(self) -> str:
        path = self.folder / CARD
        return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""

    @property
    def graph_files(self) -> dict[str, GraphFile]:
        return {
            name: GraphFile(self.folder / f"{name}.onnx", graph.inputs)
            for name, graph in self.manifest.graphs.items()
        }

    @property
    def float_graph_files(self) -> dict[str, GraphFile]:
        return {name: file for name, file in self.graph_files.items() if not name.endswith(INT8)}

    def settings(self, schema: type[Schema]) -> Schema:
        return validated(schema, self.manifest.settings, self.folder / MANIFEST)

    def graph(self, name: str) -> Graph:
        if name not in self.manifest.graphs:
            raise InputError(f"The model in {self.folder} lacks the graph '{name}'.")
        return self.manifest.graphs[name]

    def network(self, name: str, *, threads: int = 1, device: Device = "auto") -> Network:
        if name + INT8 in self.manifest.graphs and not uses_gpu(device):
            name, device = name + INT8, "cpu"
        path = self.folder / f"{name}.onnx"
        return open_network(path, self.graph(name), threads=threads, device=device)

    def arrays(self, name: str) -> dict[str, NDArray[Any]]:
        path = self.folder / f"{name}.npz"
        try:
            with np.load(path, allow_pickle=False) as stored:
                return dict(stored)
        except (ValueError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} does not hold plain arrays: {error}") from error


def read_bundle(folder: Path, task: str | None) -> Bundle:
    """Checks the format's version, the task if one is given, and every file's hash."""
    if not folder.exists() and displaced(folder).exists():  # A replacement was cut short.
        folder = displaced(folder)
    manifest = _read_manifest(folder)
    if task not in (None, manifest.task):
        raise InputError(f"The model in {folder} is for {manifest.task}, not for {task}.")
    hashes = {f"{name}.onnx": graph.sha256 for name, graph in manifest.graphs.items()}
    hashes |= {f"{name}.npz": sha256 for name, sha256 in manifest.arrays.items()}
    for name, sha256 in hashes.items():
        path = folder / name
        if not path.is_file() or _sha256(path.read_bytes()) != sha256:
            raise InputError(f"{path} is missing or damaged. Copy the whole bundle again.")
    return Bundle(folder, manifest)


def check_replaceable(folder: Path) -> None:
    """Refuses a destination in which anything but a bundle would be lost."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file. A model bundle needs a folder.")
    own = _file_names(_read_manifest(folder)) if (folder / MANIFEST).is_file() else set()
    own |= _FILE_MANAGER_FILES
    if others := sorted(path.name for path in folder.iterdir() if path.name not in own):
        raise InputError(
            f"{folder} holds {others[0]}, which is no part of a model bundle. Name a new folder."
        )


def write_bundle(
    folder: Path,
    task: str,
    settings: BaseModel,
    graphs: Mapping[str, GraphFile],
    card: str,
    arrays: Mapping[str, Tensors] | None = None,
) -> Bundle:
    """Replaces a bundle that is there, but only once the new one is whole."""
    check_replaceable(folder)
    files = {f"{name}.onnx": graph.path.read_bytes() for name, graph in graphs.items()}
    files |= {f"{name}.npz": _packed(values) for name, values in (arrays or {}).items()}
    manifest = Manifest(
        task=task,
        settings=settings.model_dump(mode="json"),
        graphs={
            name: Graph(sha256=_sha256(files[f"{name}.onnx"]), inputs=dict(graph.inputs))
            for name, graph in graphs.items()
        },
        arrays={name: _sha256(files[f"{name}.npz"]) for name in arrays or {}},
    )
    files |= {CARD: card.encode(), MANIFEST: manifest.model_dump_json(indent=2).encode() + b"\n"}
    _replace_folder(folder, files)
    return Bundle(folder, manifest)


def copy_bundle(bundle: Bundle, folder: Path) -> Bundle:
    check_replaceable(folder)
    paths = [bundle.folder / name for name in _file_names(bundle.manifest)]
    _replace_folder(folder, {path.name: path.read_bytes() for path in paths if path.exists()})
    return Bundle(folder, bundle.manifest)


def displaced(folder: Path) -> Path:
    """Where a bundle waits while it is replaced, on a file system that cannot swap two folders."""
    return folder.with_name(f".{folder.name}.replaced")


def _file_names(manifest: Manifest) -> set[str]:
    graphs = {f"{name}.onnx" for name in manifest.graphs}
    return {MANIFEST, CARD, *graphs, *(f"{name}.npz" for name in manifest.arrays)}


def _replace_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    target = folder.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{target.name}.staged-"
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=prefix) as scratch:
        staged = Path(scratch, "new")
        staged.mkdir()
        for name, content in files.items():
            write_synced(staged / name, content)
        flush(staged)
        if not target.exists():
            staged.rename(target)
        elif not exchange(staged, target):
            shutil.rmtree(displaced(target), ignore_errors=True)
            target.rename(displaced(target))
            staged.rename(target)
        flush(target.parent)
    for leftover in (displaced(target), *target.parent.glob(glob.escape(prefix) + "*")):
        shutil.rmtree(leftover, ignore_errors=True)


def _read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a model bundle: it has no {MANIFEST}.")
    try:
        values = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}") from error
    version = validated(_Version, values, path).format_version
    if version > FORMAT_VERSION:
        raise InputError(
            f"The model in {folder} has format {version}, and this exine reads up to "
            f"{FORMAT_VERSION}. Upgrade exine."
        )
    return validated(Manifest, values, path)


def _packed(arrays: Tensors) -> bytes:
    packed = io.BytesIO()
    values: dict[str, Any] = dict(arrays)
    np.savez(packed, **values)
    return packed.getvalue()


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
