// The start of a program's one translation unit. Code objects sit in namespaces, so every header
// that they include has to be read here first.
#include <chrono>
#include <climits>
#include <cmath>
#include <ctime>
#include <fstream>
#include <iostream>

#include "objects.h"
#include "brianlib/common_math.h"

#include "elementary.h"
#include "flags.h"
#include "geometry.h"
#include "noise.h"
#include "readout.h"

#ifdef __CUDACC__
#include "on_gpu.h"
#else
#include "on_cpu.h"
#endif
