#pragma once
#include "elementary.h"

namespace evolbrian {

// The class with the highest score, the first on a tie, or -1 while all scores are zero.
template <int Classes, typename T> EVOLBRIAN_INLINE int leading_class(const T* scores) {
    int leader = 0;
    T highest = scores[0];
    bool any = highest != 0;
    for (int k = 1; k < Classes; k++) {
        const T score = scores[k];
        leader = score > highest ? k : leader;
        highest = score > highest ? score : highest;
        any |= score != 0;
    }
    return any ? leader : -1;
}

}
