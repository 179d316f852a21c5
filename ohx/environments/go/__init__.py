"""Go: the toolchain, each side's modules, and a warm build cache."""

from ohx.environments.go.provider import PROVIDER

__all__ = ["PROVIDER"]
