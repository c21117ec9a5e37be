"""Reads and writes containers independently of the package's code."""

import io
import json
import struct
from pathlib import Path

import numpy as np
import scipy.io
from safetensors.numpy import load_file, save_file

FORMATS = ["npz", "mat", "safetensors"]


def save_arrays(path, arrays):
    if path.endswith(".npz"):
        np.savez(path, **arrays)
    elif path.endswith(".mat"):
        scipy.io.savemat(path, arrays)
    else:
        save_file(arrays, path)


def load_arrays(path):
    if path.endswith(".npz"):
        with np.load(path) as archive:
            return dict(archive)
    if path.endswith(".mat"):
        return {name: value for name, value in scipy.io.loadmat(path).items() if not name.startswith("__")}
    return load_file(path)


def write_tensors(path, tensors, metadata=None):
    """`tensors` maps a name to (type code, shape, bytes), which allows types that NumPy lacks."""
    index, data = {"__metadata__": metadata} if metadata else {}, b""
    for name, (code, shape, content) in tensors.items():
        index[name] = {"dtype": code, "shape": shape, "data_offsets": [len(data), len(data := data + content)]}
    encoded = json.dumps(index).encode()
    Path(path).write_bytes(len(encoded).to_bytes(8, "little") + encoded + data)


def read_tensors(path):
    content = Path(path).read_bytes()
    data_start = 8 + int.from_bytes(content[:8], "little")
    return {
        name: (entry["dtype"], entry["shape"], content[data_start:][slice(*entry["data_offsets"])])
        for name, entry in json.loads(content[8:data_start]).items()
        if name != "__metadata__"
    }


def encode_element(element_type, content, order="<"):
    return struct.pack(f"{order}II", element_type, len(content)) + content + bytes(-len(content) % 8)


def encode_variable(mat_class, name, shape, *elements, order="<"):
    flags = encode_element(6, struct.pack(f"{order}II", mat_class, 0), order)
    extents = encode_element(5, np.array(shape, f"{order}i4").tobytes(), order) if shape else b""
    return encode_element(14, flags + extents + encode_element(1, name, order) + b"".join(elements), order)


def encode_mat(variables, **options):
    scipy.io.savemat(stream := io.BytesIO(), variables, **options)
    return stream.getvalue()
