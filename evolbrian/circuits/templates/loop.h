// The loop of a run. All state is Python's; machine.py mirrors these structures.
#pragma once
#include <time.h>
#include "elementary.h"

namespace evolbrian {

// What a kernel is given: an address, a size or a constant. Its code holds none of them.
union Cell {
    void* address;
    double real;
    int64_t integer;
};

struct Clock {
    int64_t* step;
    double* t;
    const double* times;  // of an EventClock, else null
    double dt;
    int64_t last_step, is_due;
};

struct Loop;

struct Operation {
    void (*kernel)(const Cell*, Loop&);  // null if Python runs it
    const Cell* cells;
    const Clock* clock;
    double seconds;
};

struct Loop {
    Clock* clocks;
    Operation* operations;
    int64_t clock_count, operation_count;
    int64_t next;  // the operation at which an unfinished step goes on
    int64_t key_a, key_b, tick;  // of the noise
    int64_t must_pause, is_out_of_memory, is_profiled;
    double t, seconds_between_pauses;
};

// Variables that decay reach the denormal numbers, on which some processors are very slow.
struct FlushToZero {
#ifdef __SSE2__
    const unsigned theirs = __builtin_ia32_stmxcsr();
    FlushToZero() { __builtin_ia32_ldmxcsr(theirs | 1 << 15); }
    ~FlushToZero() { __builtin_ia32_ldmxcsr(theirs); }
#endif
};

enum { FINISHED = -1, PAUSED = -2 };

inline double seconds() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

// Brian2's `same_time`.
inline bool coincide(const Clock& a, const Clock& b) {
    const double dt = a.times ? b.dt : b.times || a.dt < b.dt ? a.dt : b.dt;
    return fabs(*a.t - *b.t) < (a.times && b.times ? 1e-14 : 1e-4 * dt);
}

// Marks the clocks of the next step, and says whether the run has one.
inline bool find_due(Loop& loop) {
    Clock *first = loop.clocks, *end = first + loop.clock_count;
    for (Clock* clock = first + 1; clock < end; clock++)
        if (*clock->t < *first->t) first = clock;
    for (Clock* clock = loop.clocks; clock < end; clock++)
        clock->is_due = clock == first || coincide(*clock, *first);
    loop.t = *first->t;
    return *first->step < first->last_step;
}

}

// Runs until the end, a pause, or an operation that Python must run, whose number it returns.
extern "C" int64_t advance(evolbrian::Loop& loop) {
    using namespace evolbrian;
    const FlushToZero flush;
    double deadline = 0;
    for (int64_t steps = 0;; steps++) {
        if (!loop.next) {
            if (!find_due(loop)) return FINISHED;
            if (steps % 16 == 1) {
                if (!deadline) deadline = seconds() + loop.seconds_between_pauses;
                if (seconds() >= deadline) return PAUSED;
            }
            if (loop.must_pause) return PAUSED;
        }
        for (int64_t number = loop.next; number < loop.operation_count; number++) {
            Operation& operation = loop.operations[number];
            if (!operation.clock->is_due) continue;
            if (!operation.kernel) return (loop.next = number + 1) - 1;
            if (loop.is_profiled) operation.seconds -= seconds();
            operation.kernel(operation.cells, loop);
            if (loop.is_profiled) operation.seconds += seconds();
        }
        for (Clock* clock = loop.clocks; clock < loop.clocks + loop.clock_count; clock++)
            if (clock->is_due) {
                const int64_t step = ++*clock->step;
                *clock->t = clock->times ? clock->times[step] : step * clock->dt;
            }
        loop.next = 0;
        loop.tick++;
    }
}
