// Faults, warnings and crashes, sent to the launcher as lines of fields. It reads them in cudatool/simulator/records.py.
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unwind.h>

#include "native/runtime/state.h"

namespace sim {
namespace {

int launcher = STDERR_FILENO;

SIM_COLD Report report_from(const char* kind, const void* where, const char* hint, const char* format, va_list values) {
    Report made = {kind, where, hint ? hint : "", running ? running->kernel->name : "", "", "\t"};
    vsnprintf(made.message, sizeof made.message, format, values);
    if (current) {
        snprintf(made.threads, sizeof made.threads, "%u %u %u\t%u %u %u", blockIdx.x, blockIdx.y, blockIdx.z,
                 current->index.x, current->index.y, current->index.z);
    }
    return made;
}

_Unwind_Reason_Code send_caller(_Unwind_Context* frame, void* left) {
    int is_exact;
    const uintptr_t address = _Unwind_GetIPInfo(frame, &is_exact);
    dprintf(launcher, " %lx", address + is_exact);
    return --*(int*)left ? _URC_NO_REASON : _URC_END_OF_STACK;
}

SIM_COLD void send_heading(const char* level, const Report& report) {
    dprintf(launcher, "%s\t%s\t%s\t%s\t%s\t%s\t%lx", level, report.kind, report.kernel,
            report.threads, report.message, report.hint, uintptr_t(report.where));
}

// Between two threads the callers are the host's, and would blame the launch. So a kernel stops when a thread next
// waits, or at a second signal if none does.
SIM_COLD void on_timeout() {
    if (!current || is_overdue) stop_overdue(nullptr);
    is_overdue = true;
    const itimerval soon = {{}, {0, 20'000}};
    setitimer(ITIMER_VIRTUAL, &soon, nullptr);
}

SIM_COLD void on_signal(int number, siginfo_t* info, void*) {
    const void* where = nullptr;  // the callers tell
    if (number == SIGVTALRM) return on_timeout();
    if (number == SIGFPE) fault("crash", where, nullptr, "divides an integer by zero");
    if (number == SIGABRT) fault("crash", where, nullptr, "the program aborts");
    if (number == SIGILL || number == SIGTRAP) fault("crash", where, nullptr, "stops at a trap");
    const char* address = (const char*)info->si_addr;
    if (Region* region = region_at(address); region && !current) check_host(region, {address, 1, false, PLAIN, where});
    if (current) fault("crash", where, "is a recursion too deep, or a local array too large?", "crashes");
    fault("crash", where, "this is host code; look for a null pointer, or an index past the end of an array",
          "the program crashes: it has no memory at address 0x%lx", uintptr_t(address));
}

__attribute__((constructor(101))) SIM_COLD void connect_to_launcher() {
    int page = -1;
    sscanf(getenv("CUDATOOL_SIM") ?: "", "%d %d %d %d %d", &launcher, &page, &wishes.lists_launches, &wishes.counts,
           &wishes.may_sample);
    unsetenv("CUDATOOL_SIM");
    progress = (Progress*)mmap(nullptr, sizeof *progress, PROT_READ | PROT_WRITE,
                               page < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, page, 0);
    close(page);
    fcntl(launcher, F_SETFD, FD_CLOEXEC);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    is_watching = wishes.counts;

    static char handler_stack[1 << 17];
    const stack_t stack = {handler_stack, 0, sizeof handler_stack};
    sigaltstack(&stack, nullptr);
    struct sigaction action = {};
    action.sa_sigaction = on_signal, action.sa_flags = SA_ONSTACK | SA_SIGINFO | SA_NODEFER;
    const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGVTALRM};
    for (const int number : signals) sigaction(number, &action, nullptr);
}

}  // namespace

#define SIM_WITH_VALUES(statement) \
    va_list values;                \
    va_start(values, format);      \
    statement;                     \
    va_end(values)

Text::Text(const char* format, ...) { SIM_WITH_VALUES(vsnprintf(chars, sizeof chars, format, values)); }

void send_record(const char* format, ...) { SIM_WITH_VALUES(vdprintf(launcher, format, values)); }

Report report(const char* kind, const void* where, const char* hint, const char* format, ...) {
    SIM_WITH_VALUES(const Report made = report_from(kind, where, hint, format, values));
    return made;
}

SIM_COLD void send(const char* level, const Report& report) {
    static struct { const char* kind; const void* where; } sent[256];
    for (auto& earlier : sent) {
        if (earlier.kind == report.kind && earlier.where == report.where) return;
        if (earlier.kind) continue;
        earlier = {report.kind, report.where};
        send_heading(level, report);
        return send_record("\n");
    }
}

SIM_COLD void fault(const Report& given) {
    // What went wrong earlier may be the cause of this. But a race explains a read of unwritten memory.
    const Report first = unwritten_read.kind && !strstr(given.kind, "_race") ? unwritten_read : bad_index.kind ? bad_index : given;
    unwritten_read = bad_index = {}, current = nullptr, running = nullptr;
    static bool has_asked, is_ending;
    if (report_ignored_failures && !has_asked) has_asked = true, report_ignored_failures();
    if (is_ending) _exit(1);
    is_ending = true;
    send_heading("fault", first);
    print_kernels_output();
    fflush(stdout);
    int frames = 24;
    _Unwind_Backtrace(send_caller, &frames);
    _exit(1);
}

void fault(const char* kind, const void* where, const char* hint, const char* format, ...) {
    SIM_WITH_VALUES(fault(report_from(kind, where, hint, format, values)));
}

SIM_COLD void stop_overdue(const void* where) { fault("timeout", where, "does a loop never end?", "is still running"); }

void warn(const char* kind, const void* where, const char* hint, const char* format, ...) {
    static const void* last;  // a warning may come up for every thread
    if (where && where == last) return;
    last = where;
    SIM_WITH_VALUES(send("warning", report_from(kind, where, hint, format, values)));
}

void note(const char* message) { send_record("note\t%s\n", message); }

void fail(const char* kind, const char* message, const char* hint) { fault(kind, CALLER, hint, "%s", message); }

}  // namespace sim
