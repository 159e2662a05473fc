// Memory that only grows. It stands in for std::vector, which is slow to compile.
#pragma once
#include <stdio.h>
#include <stdlib.h>

namespace evolbrian {

inline void* granted(void* memory) {
    if (memory) return memory;
    fputs("There is not enough memory.\n", stderr);
    exit(1);
}

template <typename T> struct Buffer {
    T* data = nullptr;
    size_t room = 0;

    T* reserve(size_t count) {
        if (count > room) data = (T*)granted(realloc(data, (room = count + room) * sizeof(T)));
        return data;
    }
};

}
