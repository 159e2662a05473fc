// Before a loop: its turns do not depend on each other, whatever its pointers might alias.
#if defined(__clang__)
#define EVOLBRIAN_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#elif defined(__GNUC__)
#define EVOLBRIAN_INDEPENDENT _Pragma("GCC ivdep")
#else
#define EVOLBRIAN_INDEPENDENT
#endif
