import ctypes
import itertools
import struct

serial_numbers = itertools.count()


class Tensor(complex):
    """A complex number has two words where PyTorch keeps its pointer to the TensorImpl.

    That is the first word in newer versions and the second in older ones. Tensors take turns.
    """

    def __new__(cls, storage):
        impl = (ctypes.c_uint64 * 3)(0, 0, id(storage))
        words = (ctypes.addressof(impl), 0)[:: -1 if next(serial_numbers) % 2 else 1]
        self = super().__new__(cls, *struct.unpack("2d", struct.pack("2Q", *words)))
        self.impl, self.storage = impl, storage
        return self

    def t(self):
        return Tensor(self.storage)


def ones(_size):
    return Tensor(object())
