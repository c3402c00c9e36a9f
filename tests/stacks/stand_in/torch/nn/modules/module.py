from ...tensor import Tensor


class Parameter(Tensor):
    def __new__(cls, data):
        return super().__new__(cls, data.storage)


class Module:
    def __init__(self):
        self.training = True
        self._parameters = {}
        self._modules = {}

    def __setattr__(self, name, value):
        if isinstance(value, Module):
            self._modules[name] = value
        elif isinstance(value, Parameter):
            self._parameters[name] = value
        else:
            super().__setattr__(name, value)

    def __getattr__(self, name):
        return self._parameters[name] if name in self._parameters else self._modules[name]

    def __delattr__(self, name):
        del self._modules[name]

    def _call_impl(self, *args):
        def inner():  # as in PyTorch, this puts `self` in a cell
            return self.forward(*args)

        return inner()

    def __call__(self, *args):
        return self._call_impl(*args)


class ModuleDict(Module):
    def __init__(self, modules):
        super().__init__()
        self._modules.update(modules)

    def __getitem__(self, key):
        return self._modules[str(key)]


class ModuleList(ModuleDict):
    def __init__(self, modules):
        super().__init__((str(index), module) for index, module in enumerate(modules))
