from .modules.module import Module, ModuleDict, ModuleList, Parameter

__all__ = ["Module", "ModuleDict", "ModuleList", "Parameter"]
