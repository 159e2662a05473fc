"""Print the first visible GPU's compute capability and free memory, or exit with the reason.

It is run as a script, so that the user's process never holds a CUDA context.
"""

import ctypes
import sys

_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*


def main() -> None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        sys.exit("no NVIDIA driver is installed")

    def call(function: str, *arguments: object) -> None:
        if status := getattr(driver, function)(*arguments):
            sys.exit(f"the NVIDIA driver answered {function} with error {status}")

    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    context, free, total = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_size_t()
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(device), 0)
    call("cuDeviceGetAttribute", ctypes.byref(major), _MAJOR, device)
    call("cuDeviceGetAttribute", ctypes.byref(minor), _MINOR, device)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    call("cuCtxSetCurrent", context)
    call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    print(f"{major.value}.{minor.value} {free.value}")


if __name__ == "__main__":
    main()
