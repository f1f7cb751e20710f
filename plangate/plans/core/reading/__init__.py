"""Plan files: YAML 1.2 or JSON in, YAML out."""

from plangate.plans.core.reading.plan_file import PlanFile, decoded, read_document
from plangate.plans.core.reading.yaml_writer import to_yaml

__all__ = ["PlanFile", "decoded", "read_document", "to_yaml"]
