"""Plan files: YAML 1.2 or JSON in, YAML out."""

from plangate.plans.core.reading.source import Source, decoded, read_document
from plangate.plans.core.reading.writing import to_yaml

__all__ = ["Source", "decoded", "read_document", "to_yaml"]
