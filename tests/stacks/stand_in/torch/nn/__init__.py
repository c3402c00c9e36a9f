from .modules.module import Module, ModuleDict, ModuleList

__all__ = ["Module", "ModuleDict", "ModuleList"]
