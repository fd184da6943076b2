"""The user's own options, offered to Hydra through its interface for sources of configs."""

import json
import os
from pathlib import Path
from typing import Any

from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf

from falsify.config.yaml_file import read_yaml


class ProjectSource(ConfigSource):
    """A folder whose files are read as `falsify.yaml` is: checked, and with `${here}` for their own folder."""

    @staticmethod
    def scheme() -> str:
        return "project"

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        content = read_yaml(path)
        config = {
            key: value if key in ("defaults", "hydra") else _packed(value) for key, value in content.items()
        }
        header = self._get_header_dict(path.read_text(encoding="utf-8-sig"))
        return ConfigResult(self.provider, self.full_path(), OmegaConf.create(config), header)

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        return Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return os.path.isfile(Path(self.path, self._normalize_file_name(config_path)))  # noqa: PTH113, which never raises

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        names: list[str] = []
        for entry in Path(self.path, config_path).iterdir():
            self._list_add_result(
                names, f"{config_path}/{entry.name}".lstrip("/"), entry.name, results_filter
            )
        return sorted(set(names))


def _packed(value: Any) -> Any:
    """A list may replace a mapping of requirements or an input's, which OmegaConf allows only to single values."""
    if isinstance(value, dict):
        return {key: _packed(item) for key, item in value.items()}
    return json.dumps(value).encode() if isinstance(value, list) else value


def unpacked(value: Any) -> Any:
    """What Hydra composed, with its lists back."""
    if isinstance(value, dict):
        return {key: unpacked(item) for key, item in value.items()}
    return json.loads(value) if isinstance(value, bytes) else value
