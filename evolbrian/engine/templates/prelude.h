// The start of a program's one translation unit. Code objects sit in namespaces, so every header
// that they include has to be read here first.
#include <climits>
#include <cmath>
#include <ctime>

#ifndef __CUDACC__
#include <chrono>
#include <fstream>
#include <iostream>
#endif

#include "objects.h"
#include "brianlib/common_math.h"
#include "brianlib/stdint_compat.h"

#include "elementary.h"
#include "geometry.h"
#include "noise.h"
#include "readout.h"

#ifdef __CUDACC__
#include "on_gpu.h"
#else
#include "on_cpu.h"
#endif
