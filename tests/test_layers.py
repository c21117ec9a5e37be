"""Imports run in one direction, as docs/architecture.md lists the layers, and form no cycle."""

import ast
from functools import cache
from graphlib import TopologicalSorter

from support import ROOT

from cudatool.ops.catalog import OPERATIONS

LAYERS = [
    {"__main__"},
    {"client", "server"},
    {"cli"},
    {"api", "tools"},
    {"batch"},
    {"execution"},
    {"frontend"},
    {"ops", "io", "simulator"},
    {"backends", "frontend.indexing"},
    {"frontend.source"},
    {"core"},
]
DEPTHS = {package: depth for depth, packages in enumerate(LAYERS) for package in packages}
MODULE_PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "cudatool").rglob("*.py")
}


@cache
def find_imports(module):
    """Return the modules that `module` imports anywhere, including in functions and for type checking."""
    imported = set()
    for node in ast.walk(ast.parse(MODULE_PATHS[module].read_text())):
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            imported |= {name if name in MODULE_PATHS else node.module for name in names}
    return imported


def get_layer(module):
    _, *packages = module.split(".")
    return subpackage if (subpackage := ".".join(packages[:2])) in DEPTHS else packages[0]


def iter_internal_imports():
    """Yield each importer with an imported module. The package root only exports names lazily, so it is omitted."""
    modules = MODULE_PATHS.keys() - {"cudatool"}
    return ((module, imported) for module in modules for imported in find_imports(module) & modules)


def test_each_layer_imports_only_lower_layers():
    upward_imports = [
        (module, imported)
        for module, imported in iter_internal_imports()
        if get_layer(module) != get_layer(imported) and DEPTHS[get_layer(module)] >= DEPTHS[get_layer(imported)]
    ]
    assert upward_imports == []


def test_io_does_not_import_backends():
    assert ("io", "backends") not in {tuple(map(get_layer, pair)) for pair in iter_internal_imports()}


def test_imports_have_no_cycle():
    graph = {module: find_imports(module) & MODULE_PATHS.keys() for module in MODULE_PATHS}
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)  # a cycle raises an error that lists it


def test_operation_packages_are_imported_only_within_ops():
    prefixes = tuple(f"cudatool.ops.{operation.directory}." for operation in OPERATIONS.values())
    importers = {module for module, imported in iter_internal_imports() if imported.startswith(prefixes)}
    assert set(map(get_layer, importers)) == {"ops"}


def test_pycuda_and_click_are_confined_to_their_packages():
    for library, package in {"pycuda": "cudatool.backends.cuda.", "click": "cudatool.cli."}.items():
        importers = [
            module for module in MODULE_PATHS if library in {name.split(".")[0] for name in find_imports(module)}
        ]
        assert importers
        assert [module for module in importers if not module.startswith(package)] == []
