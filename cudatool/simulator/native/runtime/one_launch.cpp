// The `main` of a program that is only a kernel. Each launch has a process, so no kernel can crash or hang the tool.
//
// Arguments: "GRID BLOCK SHARED_BYTES", the kernel's parameters in hexadecimal, and "FILE ADDRESS BYTES NAME" for each
// buffer. In a buffer's file, the data is followed by a flag for each byte that says whether it was written.
#include "native/runtime/state.h"

namespace sim {

SIM_COLD int launch_once(const void* kernel, size_t (*unpack)(char*, void**), const Variable* variables, char** words) {
    constexpr size_t MARGIN = 1ul << 35;  // the launcher chooses the addresses
    Shape shape = {};
    sscanf(words[1], "%ux%ux%u %ux%ux%u %zu", &shape.grid.x, &shape.grid.y, &shape.grid.z, &shape.block.x, &shape.block.y,
           &shape.block.z, &shape.shared_bytes);
    alignas(64) static char packed[32 << 10];
    static void* arguments[4096];
    const size_t given = strlen(words[2]) / 2, taken = unpack(packed, arguments);
    if (given != taken) fault("launch", nullptr, nullptr, "the kernel takes %zu bytes of parameters, but was given %zu", taken, given);
    for (size_t i = 0; i < given; ++i) sscanf(words[2] + 2 * i, "%2hhx", packed + i);

    struct { const Variable* variable; Region* buffer; } bound[256] = {}, *next = bound;
    for (char** word = words + 3; *word; ++word) {
        int file, name_at;
        size_t bytes;
        char* start;
        sscanf(*word, "%d %p %zu %n", &file, &start, &bytes, &name_at);
        if (mmap(start, 2 * bytes + 1, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) != start) {
            fault("crash", nullptr, nullptr, "the simulator has no room for %s", *word + name_at);
        }
        Region* buffer = adopt(start, bytes, start + bytes, MARGIN, *word + name_at);
        for (const Variable* variable = variables; variable->name; ++variable) {
            if (!strcmp(variable->name, buffer->name)) *next++ = {variable, buffer};
        }
    }
    for (auto* each = bound; each < next; ++each) {
        if (each->buffer->bytes > each->variable->bytes) fault("out_of_bounds", nullptr, nullptr, "%s has only %zu bytes", each->variable->name, each->variable->bytes);
        memcpy(each->variable->start, each->buffer->start, each->buffer->bytes);
    }
    const Call* call = call_of(kernel, arguments);
    if (const int threads = shape.block.x * shape.block.y * shape.block.z; threads > most_threads_of(identity_of(call))) {
        fault("launch", nullptr, "use a smaller block", "%s has __launch_bounds__ of %d threads, but the block has %d", name_of(call), most_threads_of(identity_of(call)), threads);
    }
    run_grid(call, shape, nullptr);
    synchronize();
    for (auto* each = bound; each < next; ++each) {
        memcpy(each->buffer->start, each->variable->start, each->buffer->bytes);
        memset(each->buffer->written, 1, each->buffer->bytes);
    }
    return 0;
}

}  // namespace sim
