// Lets Python drive a standalone project: see program.py for the commands and
// compiled_program.py for their encoding. The process ends when its input closes.
#pragma once
#include <initializer_list>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "buffer.h"

namespace evolbrian {

struct Array {
    char* data;
    size_t size, width, item_bytes;
    bool (*is_finite)(const char*, size_t);  // null unless the array is a state variable
    void (*decode)(char*, const char*, size_t);
};

template <typename T> Array array(T* data, size_t size, size_t width, bool is_state) {
    return {(char*)data, size, width, sizeof(T), is_state ? all_finite<T> : nullptr, decode<T>};
}

// A reply is a series of items: a count, then that many values, padded to 8 bytes.
class Reply {
    Buffer<int64_t> words;
    size_t used = 0;

public:
    char* add(int64_t count, size_t bytes) {
        const size_t start = used;
        used += 1 + (bytes + 7) / 8;
        words.reserve(used)[start] = count;
        return (char*)&words.data[start + 1];
    }
    void send(FILE* stream) {
        const uint64_t bytes = used * 8;
        fwrite(&bytes, 8, 1, stream);
        fwrite(words.data, 1, bytes, stream);
        if (fflush(stream)) _exit(0);
        used = 0;
    }
};

[[noreturn]] void serve(void (*advance)(int64_t, int64_t, double), const char* listing, std::initializer_list<Array> ports) {
    enum { SET, RUN, GET, FIND, CHECK, SET_CODED, SET_FLAGS, PICK };
    // Private, so that nothing the generated code prints can reach Python as a reply.
    FILE* const replies = fdopen(dup(1), "wb");
    dup2(2, 1);
    uint64_t length = strlen(listing);
    fwrite(&length, 8, 1, replies);
    fputs(listing, replies);
    fflush(replies);

    const Array* arrays = ports.begin();
    Buffer<char> request;
    Buffer<int32_t> found;
    size_t total = 0;  // of what was last found
    Reply reply;
    while (fread(&length, 8, 1, stdin) == 1) {
        if (fread(request.reserve(length), 1, length, stdin) != length) break;
        for (const char *next = request.data, *end = next + length; next < end;) {
            struct { int64_t operation, array, rows, columns, first, every; double dt; } command;
            memcpy(&command, next, sizeof command);
            next += sizeof command;
            const Array& a = arrays[command.array];
            const size_t rows = command.rows, count = rows * command.columns;
            const size_t row_bytes = command.columns * a.item_bytes, stride = a.width * a.item_bytes;
            if (command.operation != RUN && (command.columns > a.width || (command.first + (rows - 1) * command.every + 1) * a.width > a.size)) {
                fprintf(stderr, "A command reaches past the end of array %d.\n", int(command.array));
                _exit(1);
            }
            switch (command.operation) {
            case SET:
                copy_rows(a.data, stride, next, row_bytes, row_bytes, rows);
                next += rows * row_bytes;
                break;
            case SET_CODED:
                a.decode(a.data, next, count);
                next += 256 * a.item_bytes + count;
                break;
            case SET_FLAGS: {
                int64_t raised;
                memcpy(&raised, next, sizeof raised);
                set_flags(a.data, stride, row_bytes, rows, next + sizeof raised, raised);
                next += sizeof raised + 4 * raised;
                break;
            }
            case RUN:
                advance(command.rows, command.columns, command.dt);
                break;
            case GET:
                copy_rows(reply.add(count, rows * row_bytes), row_bytes, a.data + command.first * stride, command.every * stride, row_bytes, rows);
                break;
            case FIND:
                total = find_flags(a.data, stride, row_bytes, rows, found.reserve(count));
                memcpy(reply.add(total, 4 * total), found.data, 4 * total);
                break;
            case PICK:
                pick((float*)reply.add(total, 4 * total), (const float*)a.data, a.width, command.columns, found.data, total);
                break;
            case CHECK: {
                const Array* broken = arrays;
                while (broken != ports.end() && (!broken->is_finite || broken->is_finite(broken->data, broken->size))) broken++;
                reply.add(broken == ports.end() ? -1 : broken - arrays, 0);
            }
            }
        }
        reply.send(replies);
    }
    _exit(0);
}

}
