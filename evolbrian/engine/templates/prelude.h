// The start of a program's one translation unit, with every header that its code objects need.
// Each costs build time: the standard containers and streams would double it.
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include <cmath>  // for std::abs: the C headers of libc++ declare nothing in std
#include <cstdlib>

#ifdef __CUDACC__
#include <ctime>
#include "brianlib/common_math.h"
#include "brianlib/stdint_compat.h"
#else
#include "stdint_compat.h"  // Brian2's, for int()
#endif

#include "elementary.h"
#include "geometry.h"
#include "noise.h"
#include "readout.h"

#ifdef __CUDACC__
#include "on_gpu.h"
#else
#include "on_cpu.h"
#endif
