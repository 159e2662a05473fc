// Stands in for libcuda: one small GPU, which keeps the batches small.
#include <stddef.h>
int cuInit(unsigned flags) { return 0; }
int cuDeviceGet(int* device, int number) { return *device = 0; }
int cuDeviceGetAttribute(int* value, int attribute, int device) { *value = attribute == 75 ? 9 : 0; return 0; }
int cuDevicePrimaryCtxRetain(void** context, int device) { return 0; }
int cuCtxSetCurrent(void* context) { return 0; }
int cuMemGetInfo_v2(size_t* free, size_t* total) { *free = *total = 1 << 18; return 0; }
