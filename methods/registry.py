"""Registry of methods: built-in ones, installed plug-ins, and classes in users' files."""

import inspect
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from bench.core.errors import BenchError, validate_choice
from bench.core.options import ensure_list
from bench.methods.base import Method, SettingValue
from bench.methods.plugins.loading import describe_failure, import_file

ENTRY_POINT_GROUP = "fenet_bench.methods"


@dataclass(frozen=True)
class RegistryEntry:
    """A built-in method. To add one, write a module in `models/` and an entry in `BUILT_IN`."""

    location: str  # module:Class, relative to `models/`
    group: str
    title: str = ""  # overrides the title of the class
    preset: Mapping[str, SettingValue] = field(default_factory=dict)
    has_generic_name: bool = False  # if true, a user-defined method may have the same name


def _make_frequency_ablation(title: str, bands: str) -> RegistryEntry:
    preset = {"domains": "frequency", "bands": bands, "second_view": "other-domain"}
    return RegistryEntry("self_supervised.fenet:FENet", "ablation", title, preset)


# In the order of the result tables.
BUILT_IN = {
    "gcn": RegistryEntry("supervised.gcn:GCN", "extra", has_generic_name=True),
    "braingnn": RegistryEntry("supervised.braingnn:BrainGNN", "paper"),
    "braingb": RegistryEntry("supervised.braingb:BrainGB", "paper"),
    "bnt": RegistryEntry("supervised.bnt:BNT", "extra"),
    "brainnetcnn": RegistryEntry("supervised.brainnetcnn:BrainNetCNN", "extra"),
    "meanmlp": RegistryEntry("supervised.meanmlp:MeanMLP", "extra"),
    "bqn": RegistryEntry("supervised.bqn:BQN", "extra", has_generic_name=True),
    "alter": RegistryEntry("supervised.alter:ALTER", "extra", has_generic_name=True),
    "bolt": RegistryEntry("supervised.bolt:BolT", "extra", has_generic_name=True),
    "svm": RegistryEntry("linear.svm:SVM", "extra", has_generic_name=True),
    "cpm": RegistryEntry("linear.cpm:CPM", "extra", has_generic_name=True),
    "ma-gcl": RegistryEntry("self_supervised.magcl:MAGCL", "paper"),
    "gca": RegistryEntry("self_supervised.gca:GCA", "paper"),
    "spco": RegistryEntry("self_supervised.spco:SpCo", "paper"),
    "cca-ssg": RegistryEntry("self_supervised.ccassg:CCASSG", "paper"),
    "gate": RegistryEntry("self_supervised.gate:GATE", "paper"),
    "bragcl": RegistryEntry("self_supervised.bragcl:BraGCL", "paper"),
    "a-gcl": RegistryEntry("self_supervised.agcl:AGCL", "paper"),
    "fenet-t": RegistryEntry(
        "self_supervised.fenet:FENet", "ablation", "FENet_T", {"domains": "time"}
    ),
    "fenet-f": _make_frequency_ablation("FENet_F", "all"),
    "fenet-fl": _make_frequency_ablation("FENet_FL", "low"),
    "fenet-fm": _make_frequency_ablation("FENet_FM", "middle"),
    "fenet-fh": _make_frequency_ablation("FENet_FH", "high"),
    "fenet": RegistryEntry("self_supervised.fenet:FENet", "paper"),
    "fenet-plus": RegistryEntry("linear.fenet_plus:FENetPlus", "extra"),
    "majority": RegistryEntry("linear.majority:Majority", "reference"),
    "confounds": RegistryEntry("linear.confounds:Confounds", "reference"),
    "correlation-lr": RegistryEntry("linear.correlation_lr:CorrelationLR", "reference"),
    "tangent-lr": RegistryEntry("linear.tangent_lr:TangentLR", "reference"),
    "fenet-untrained": RegistryEntry(
        "self_supervised.fenet:FENet", "reference", "FENet, untrained", {"epochs": 0}
    ),
    "smoothing": RegistryEntry("linear.smoothing:Smoothing", "study", has_generic_name=True),
}
GROUPS_IN_ALL = ("paper", "extra", "reference")
GROUPS = ("all", *GROUPS_IN_ALL, "ablation", "study")


@dataclass(frozen=True)
class MethodSpec:
    """A method instance with its default settings, and its name and provenance in results."""

    name: str
    title: str
    family: str
    method: Method
    preset: Mapping[str, SettingValue] = field(
        default_factory=dict
    )  # settings that the name implies
    origin: str = ""  # the file or module of a user-defined method
    code_hash: str = ""  # the hash of a user-defined method

    @property
    def position(self) -> int:
        """The sort index in tables, which may change between releases. User methods are last."""
        return len(BUILT_IN) if self.origin else list(BUILT_IN).index(self.name)


def resolve_methods(methods: Any) -> list[MethodSpec]:
    """Resolve `methods` to distinct specifications.

    Parameters
    ----------
    methods : str, class, Method or list
        Method names, group names, ``FILE.py:Class`` references, classes or instances. A string may
        list several, separated by commas.

    Returns
    -------
    list of MethodSpec
        In the given order, without duplicates.
    """
    plugins = {entry.name.lower(): entry.value for entry in entry_points(group=ENTRY_POINT_GROUP)}
    method_specs: list[MethodSpec] = []
    for item in ensure_list(methods):
        if not isinstance(item, str):
            method_specs.append(_make_user_spec(item))
        elif ":" in item or item.endswith(".py"):
            method_specs.append(_resolve_reference(item))
        else:
            name = validate_choice("method", item, [*BUILT_IN, *plugins, *GROUPS])
            method_specs += _resolve_name(name, plugins)
    if not method_specs:
        raise BenchError(f"No method was given. Name a method or a group: {', '.join(GROUPS)}.")
    distinct: dict[object, MethodSpec] = {}
    for method_spec in method_specs:
        key = (method_spec.name, method_spec.origin, str(method_spec.method.settings))
        first = distinct.setdefault(key, method_spec)
        if first.code_hash != method_spec.code_hash:
            raise BenchError(
                f"Two different methods are named {method_spec.name}. Declare the attribute that "
                "differs with `setting`, or define a separate class for each."
            )
    return list(distinct.values())


def _resolve_name(name: str, plugins: Mapping[str, str]) -> list[MethodSpec]:
    """Resolve a method or group `name`. A plug-in takes precedence over a built-in method."""
    if name in plugins:
        return [_make_user_spec(_import_object(plugins[name]), name, plugins[name])]
    if name in BUILT_IN:
        return [_make_built_in_spec(name)]
    groups = GROUPS_IN_ALL if name == "all" else (name,)
    members = [
        _make_built_in_spec(member) for member, entry in BUILT_IN.items() if entry.group in groups
    ]
    if name == "all":
        members += [
            _make_user_spec(_import_object(path), plugin, path) for plugin, path in plugins.items()
        ]
    return members


def resolve_method(method: Any) -> MethodSpec:
    """Resolve `method` as `resolve_methods` does, and require exactly one result."""
    first, *others = resolve_methods(method)
    if others:
        raise BenchError(
            f"Expected one method, but {method} resolves to {1 + len(others)} methods."
        )
    return first


def _make_built_in_spec(name: str) -> MethodSpec:
    entry = BUILT_IN[name]
    method: Method = pkgutil.resolve_name(f"bench.methods.models.{entry.location}")(**entry.preset)
    family = "reference" if entry.group == "reference" else method.family
    return MethodSpec(name, entry.title or method.title, family, method, entry.preset)


def _import_object(reference: str) -> Any:
    try:
        return pkgutil.resolve_name(reference)
    except (Exception, SystemExit) as error:  # user code may raise anything
        raise BenchError(f"Cannot import {reference}: {describe_failure(error)}") from error


def _resolve_reference(item: str) -> MethodSpec:
    file, _, name = item.rpartition(":")
    if not file:
        raise BenchError(
            f"The class name is missing. Write it after the file, as in {item}:MyModel."
        )
    if not file.endswith(".py"):
        return _make_user_spec(_import_object(item), origin=item)
    module = import_file(file)
    class_names = [key for key, value in vars(module).items() if inspect.isclass(value)]
    if name not in class_names:
        name = validate_choice(f"class in {file}", name, class_names)
    cls = getattr(module, name)
    return _make_user_spec(cls, origin=f"{module.__file__}:{cls.__name__}", file=module.__file__)


def _make_user_spec(
    obj: Any, name: str = "", origin: str = "", file: str | None = None
) -> MethodSpec:
    cls = obj if inspect.isclass(obj) else type(obj)
    if not issubclass(cls, Method):
        raise BenchError(
            f"{cls.__name__} is not a method. Derive it from bench.Method, "
            "bench.SklearnMethod, bench.GeometricMethod or bench.EncoderMethod."
        )
    try:
        method: Method = cls() if obj is cls else obj.copy()
    except (Exception, SystemExit) as error:  # user code may raise anything
        raise BenchError(f"Cannot instantiate {cls.__name__}: {describe_failure(error)}") from error
    if method.built_in:
        return MethodSpec(method.name, method.title, method.family, method)
    name = name or vars(cls).get("name") or cls.__name__
    reserved = [key for key, entry in BUILT_IN.items() if not entry.has_generic_name]
    if name.lower() in (*reserved, *GROUPS):
        raise BenchError(f"The name {name} is reserved. Give {cls.__name__} another `name`.")
    undeclared = sorted(cls.space.keys() - cls.parameters.keys())
    if undeclared:
        raise BenchError(
            f"The `space` of {name} has the key {undeclared[0]!r}, which is not declared by "
            "`setting`."
        )
    title = vars(cls).get("title") or name
    origin = origin or f"{cls.__module__}:{cls.__qualname__}"
    from bench.methods.plugins import digests  # imports torch

    code_hash = (
        digests.compute_file_hash(Path(file)) if file else digests.compute_method_hash(method)
    )
    return MethodSpec(name, title, method.family, method, {}, origin, code_hash)
