"""The compose file and its image, as far as they can be checked without Docker."""

import re

import yaml

from tests.support.install import ROOT


def test_the_web_process_and_the_workers_read_one_configuration_from_their_home():
    home = re.search(r"PLANGATE_HOME=(\S+)", (ROOT / "Dockerfile").read_text())[1]
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    for name in ("web", "worker"):
        mounts = {each["target"]: each["source"] for each in services[name]["volumes"] if isinstance(each, dict)}
        assert mounts[f"{home}/plangate.toml"] == "./plangate.toml"
