// Spikes on their way to synapses, in the order of Brian2's queue. pathways.py makes the tables.
#pragma once
#include <stdlib.h>
#include "groups.h"

namespace evolbrian {

// A run of places in the tables, from `first` to `last`; or one synapse, `first`, and its target.
struct Delivery {
    int32_t first, last, source;
};

struct Slot {
    Delivery* items;
    int64_t size, capacity;
};

// The tables list the synapses by source, and within a source by delay if they go in runs.
struct Pathway {
    Slot *runs, *singles;  // two rings, with a slot for each step to come
    int64_t mask, now;
    int64_t start, stop;  // of the sources
    const int32_t* rows;  // by source: its first run, or its first place if there are no runs
    const int32_t* edges;  // by run: its first place; or null
    const int32_t* delays;  // by run, or by place if there are no runs
    const int32_t* synapses;  // by place; null if they are in order
    const int32_t* targets;  // by place
    const uint16_t* narrow_targets;  // instead, where they fit and no synapse has a state
};

}

extern "C" __attribute__((noinline)) bool reserve(evolbrian::Slot& slot, int64_t size) {
    void* items = realloc(slot.items, size * sizeof *slot.items);
    if (items) slot.items = (evolbrian::Delivery*)items, slot.capacity = size;
    return items;
}

extern "C" void release(evolbrian::Slot* slots, int64_t count) {
    while (count--) free(slots[count].items);
}

namespace evolbrian {

EVOLBRIAN_INLINE void append(Slot& slot, Delivery item, Loop& loop) {
    if (slot.size < slot.capacity || reserve(slot, 16 + slot.size * 3 / 2)) slot.items[slot.size++] = item;
    else loop.is_out_of_memory = loop.must_pause = 1;
}

__attribute__((noinline)) inline void push(const Pathway& shared, Events events, Loop& loop) {
    const Pathway pathway = shared;
    each_event(events, pathway.start, pathway.stop, [&](int32_t source) EVOLBRIAN_BODY {
        const int32_t* row = pathway.rows + (source - pathway.start);
        for (int32_t k = row[0], last = row[1]; k < last; k++) {
            const int64_t due = (pathway.now + pathway.delays[k]) & pathway.mask;
            if (pathway.edges) append(pathway.runs[due], {pathway.edges[k], pathway.edges[k + 1], source}, loop);
            else append(pathway.singles[due], {pathway.synapses ? pathway.synapses[k] : k, pathway.targets[k], source}, loop);
        }
    });
}

template <typename T> EVOLBRIAN_INLINE void prefetch(const T* first, const T* last) {
    for (; first < last; first += 64 / sizeof(T)) __builtin_prefetch(first);
}

template <typename T, typename Body> EVOLBRIAN_INLINE void each_run(const Slot slot, const T* targets, Body body) {
    for (const Delivery *run = slot.items, *end = run + slot.size; run < end; run++) {
        if (run + 1 < end) prefetch(targets + run[1].first, targets + run[1].last);
        const int64_t source = run->source;
        for (int64_t place = run->first, last = run->last; place < last; place++)
            body(place, source, targets[place]);
    }
}

struct Due {
    Slot singles, runs;
    bool is_empty() const { return !singles.size && !runs.size; }
};

// Queues this step's events, and takes from the queue what arrives now.
EVOLBRIAN_INLINE Due take_due(Pathway& pathway, Events events, Loop& loop) {
    if (events.count()) push(pathway, events, loop);
    const int64_t now = pathway.now++ & pathway.mask;
    const Due due{pathway.singles[now], pathway.runs[now]};
    pathway.singles[now].size = pathway.runs[now].size = 0;
    return due;
}

template <typename Body> EVOLBRIAN_INLINE void each_source(Due due, Body body) {
    for (int64_t k = 0; k < due.runs.size; k++) body(due.runs.items[k].source);
}

// Lists the synapses of runs one by one, up to a tile of them, and moves `runs` past those.
__attribute__((noinline)) inline Slot spell_out(const Pathway& pathway, Slot& runs, Delivery* tile) {
    const int32_t *synapses = pathway.synapses, *targets = pathway.targets;
    int64_t size = 0;
    while (runs.size && size < TILE) {
        const auto [first, last, source] = *runs.items;
        if (runs.size > 1) {
            prefetch(synapses + runs.items[1].first, synapses + runs.items[1].last);
            prefetch(targets + runs.items[1].first, targets + runs.items[1].last);
        }
        const int32_t count = last - first < TILE - size ? last - first : TILE - size;
        _Pragma("GCC unroll 1")
        for (int64_t k = first; k < first + count; k++) tile[size++] = {synapses[k], targets[k], source};
        if ((runs.items->first += count) == last) runs.items++, runs.size--;
    }
    return {tile, size};
}

// `body(synapse, source, target)`; `fetch(synapse)` asks for the memory that it will need.
// Singles go first: beside runs, they are left from an earlier call.
template <bool HasState, typename Body, typename Fetch>
EVOLBRIAN_INLINE void deliver(const Pathway& pathway, Due due, Body body, Fetch fetch) {
    auto [singles, runs] = due;
    Delivery tile[TILE];
    for (;;) {
        constexpr int64_t ahead = HasState ? 24 : 0;
        for (int64_t k = -ahead; k < singles.size; k++) {
            if (k + ahead < singles.size) fetch(singles.items[k + ahead].first);
            if (k >= 0) body(singles.items[k].first, singles.items[k].source, singles.items[k].last);
        }
        if (!HasState || !pathway.synapses || !runs.size) break;
        singles = spell_out(pathway, runs, tile);
    }
    if (!HasState && pathway.narrow_targets) each_run(runs, pathway.narrow_targets, body);
    else each_run(runs, pathway.targets, body);
}

}
