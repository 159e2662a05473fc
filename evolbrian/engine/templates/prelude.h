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

#include "vectors.h"
#include "geometry.h"
#include "propagate.h"

#include "elementary.h"
#include "flags.h"
#include "noise.h"
#include "readout.h"

#if defined(__clang__)
#define EVOLBRIAN_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define EVOLBRIAN_INDEPENDENT _Pragma("GCC ivdep")
#endif
