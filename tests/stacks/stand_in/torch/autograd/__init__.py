from . import function, graph

__all__ = ["function", "graph"]
