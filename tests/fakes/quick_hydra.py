"""Halves the time that Hydra takes to compose a config, which the tests do thousands of times.

Commands that run in processes of their own get plain Hydra.
"""

import pickle
from functools import cache

import omegaconf
from hydra._internal import defaults_list
from hydra._internal.core_plugins.importlib_resources_config_source import (
    ImportlibResourcesConfigSource,
)

SHIPPED = ("runner.conf", "hydra.conf")  # the packages whose files no test changes

_load_config = ImportlibResourcesConfigSource.load_config
_interpolation_map = defaults_list._create_interpolation_map
_parse_once = cache(omegaconf.grammar_parser.parse)
_pickled_files = {}


def speed_up_hydra(monkeypatch):
    monkeypatch.setattr(ImportlibResourcesConfigSource, "load_config", _load_once)
    monkeypatch.setattr(defaults_list, "_create_interpolation_map", _map_if_needed)
    monkeypatch.setattr(omegaconf.base, "parse", _parse_once)
    monkeypatch.setattr(omegaconf._utils, "parse", _parse_once)


def _load_once(source, config_path):
    if source.path not in SHIPPED:
        return _load_config(source, config_path)
    key = source.provider, source.path, config_path
    if key not in _pickled_files:
        _pickled_files[key] = pickle.dumps(_load_config(source, config_path))
    return pickle.loads(_pickled_files[key])


def _map_if_needed(overrides, defaults, self_added):
    if any(default.is_interpolation() for default in defaults):
        return _interpolation_map(overrides, defaults, self_added)
    return None
