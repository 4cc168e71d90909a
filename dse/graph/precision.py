"""The number formats that an accelerator can compute in."""

from enum import StrEnum


class Precision(StrEnum):
    INT8 = "int8"
    INT16 = "int16"
    FP32 = "fp32"

    @property
    def bits(self) -> int:
        return {"int8": 8, "int16": 16, "fp32": 32}[self]

    @property
    def bytes(self) -> int:
        return self.bits // 8

    @classmethod
    def _missing_(cls, value: object) -> "Precision | None":
        return cls.__members__.get(str(value).strip().upper())
