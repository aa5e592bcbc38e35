"""Tests of the inheritance of settings, and of settings that were added to a method later."""

import pytest

from bench import BenchError, GeometricMethod, Method, setting


class PlainMixin:
    depth = setting(2, "layers", low=1)


class MethodMixin(Method):
    depth = setting(2, "layers", low=1)


class NewDefaults:
    epochs = 7


@pytest.mark.parametrize(
    "bases",
    [
        (PlainMixin, GeometricMethod),
        (GeometricMethod, PlainMixin),
        (MethodMixin, GeometricMethod),
        (GeometricMethod, MethodMixin),
        (type("Deeper", (PlainMixin,), {}), GeometricMethod),
    ],
)
def test_settings_are_merged_from_mixins(bases):
    mixed = type("Mixed", bases, {})
    for cls in (mixed, type("Child", (mixed,), {})):
        assert cls().settings == GeometricMethod().settings | {"depth": 2}
        assert cls(depth="3").depth == 3
        with pytest.raises(BenchError, match="depth must be from 1"):
            cls(depth=0)


def test_settings_follow_method_resolution_order():
    class Narrow(GeometricMethod):
        rate = setting(0.5, high=1)

    class Unchanged(GeometricMethod):
        pass

    class Mixed(NewDefaults, Unchanged, Narrow):
        batch_size = None

    assert (Mixed().epochs, Mixed().rate) == (7, 0.5)
    assert Mixed.parameters["epochs"].default == 7
    assert Mixed.parameters["rate"].high == 1
    assert "batch_size" not in Mixed.parameters


class Extended(Method):
    width = setting(8)
    residual = setting(True, formerly=False)


def test_keyed_settings_omits_legacy_values():
    assert Extended().keyed_settings == {"width": 8, "residual": True}
    assert Extended(residual=False).keyed_settings == {"width": 8}


def test_restore_settings_fills_in_legacy_values():
    assert Extended().restore_settings({"width": 4}).settings == {"width": 4, "residual": False}
    assert Extended().restore_settings({"width": 4, "residual": True}).residual
