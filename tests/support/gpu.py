"""Arrays on a GPU through its driver alone, or on a stand-in for one where the machine has none."""

import ctypes
from ctypes import byref, c_size_t, c_uint64, c_void_p

import numpy as np

from support.backends import why_no_gpu
from support.programs import BUILD, Daemon


class GpuArray:
    """An array of no library's, which has only `__cuda_array_interface__`."""

    def __init__(self, gpu, address, shape, dtype, order="C"):
        self.gpu, self.address, self.shape, self.dtype, self.order = gpu, address, shape, np.dtype(dtype), order
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": shape,
            "typestr": self.dtype.str,
            "data": (address, False),
            "strides": np.empty(shape, dtype, order).strides,
        }

    def get(self):
        host = np.empty(self.shape, self.dtype, self.order)
        self.gpu.call("cuMemcpyDtoH_v2", c_void_p(host.ctypes.data), c_uint64(self.address), c_size_t(host.nbytes))
        return host


class Gpu:
    def __init__(self):
        self.is_real = not why_no_gpu()
        # The stand-in bears the driver's name, so once it is loaded, librowpipe finds it too.
        self._driver = ctypes.CDLL("libcuda.so.1" if self.is_real else BUILD / "stand-in-driver.so")
        self._allocated = set()
        context = c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.call("cuCtxPushCurrent_v2", context)

    def call(self, name, *arguments):
        assert (failure := getattr(self._driver, name)(*arguments)) == 0, f"{name} failed with {failure}"

    def start_daemon(self, *arguments, beside_a_cpu=False, **settings):
        return Daemon(
            "--device", "cpu," * beside_a_cpu + ("cuda" if self.is_real else "cpu"), *arguments, faulty=True, **settings
        )

    def allocate(self, size, managed=False):
        address = c_uint64()
        self.call("cuMemAllocManaged" if managed else "cuMemAlloc_v2", byref(address), c_size_t(size), 1)
        self._allocated.add(address.value)
        return address.value

    def free(self, *addresses):
        """By default, all."""
        for address in addresses or list(self._allocated):
            self._allocated.remove(address)
            self.call("cuMemFree_v2", c_uint64(address))

    def put(self, host, at=None):
        address = at or self.allocate(host.nbytes)
        self.call("cuMemcpyHtoD_v2", c_uint64(address), c_void_p(host.ctypes.data), c_size_t(host.nbytes))
        return GpuArray(self, address, host.shape, host.dtype, "C" if host.flags.c_contiguous else "F")

    def room_for(self, plan, order="C", at=None):
        return self.put(np.full(plan.shape, 7e7, plan.dtype, order), at)

    def export(self, address):
        """The wire's Allocation."""
        handle, uuid = ctypes.create_string_buffer(64), ctypes.create_string_buffer(16)
        self.call("cuIpcGetMemHandle", handle, c_uint64(address))
        self.call("cuDeviceGetUuid_v2", uuid, 0)
        return {"handle": handle.raw, "gpu": uuid.raw}
