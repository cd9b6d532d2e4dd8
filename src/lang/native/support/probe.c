// Preloaded into a target's own programs, and into reproducers that are not Rust. It records the
// stack on a fault, a throw, a failed allocation or a hang, in the format of probe.rs.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <unwind.h>

enum { DEEPEST_STACK = 256, MOST_SAMPLES = 100, MOST_THROWS = 500, SAMPLE_INTERVAL_NS = 10000000 };

static char trace_path[PATH_MAX], program_path[PATH_MAX];
static char signal_stack[1 << 18];
static timer_t sampler;
static int is_recording;
// Set while this thread takes a sample.
static __thread __attribute__((tls_model("initial-exec"))) sigjmp_buf *volatile sample_start;

// The file is opened each time, because daemons close the descriptors that they do not know.
// `interrupted` is the index of the frame that a signal interrupted.
static void write_record(const char *event, void **stack, int depth, int interrupted, const char *fields) {
    static char line[1 << 16];
    if (!*trace_path || __atomic_exchange_n(&is_recording, 1, __ATOMIC_ACQUIRE)) return;

    size_t length = snprintf(line, sizeof line, "%s\t", event);
    struct link_map *module, *last_module = NULL;
    for (int at = 0; at < depth && length < sizeof line - 2 * PATH_MAX; at++) {
        Dl_info symbol;
        if (!dladdr1(stack[at], &symbol, (void **)&module, RTLD_DL_LINKMAP)) continue;
        if (module != last_module) {
            const char *name = *module->l_name ? module->l_name : program_path;
            length += sprintf(line + length, "\x1f%s\x1f", name);
            last_module = module;
        }
        // A return address is the instruction after the call, but an interrupted frame's address is
        // exact. Such a frame follows the signal trampoline, which is there twice if another handler ran first.
        int is_exact = interrupted > 0 && at >= interrupted && stack[at - 1] == stack[interrupted - 1];
        length += sprintf(line + length, "%lx ", (long)stack[at] - module->l_addr - !is_exact);
    }
    length += sprintf(line + length, "\t%s\n", fields);
    int file = open(trace_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (file >= 0) {
        (void)!write(file, line, length);
        close(file);
    }
    __atomic_store_n(&is_recording, 0, __ATOMIC_RELEASE);
}

__attribute__((noinline)) static void record(const char *event, const char *fields) {
    void *stack[DEEPEST_STACK];
    int depth = *trace_path ? backtrace(stack, DEEPEST_STACK) : 0;
    int is_signal = strcmp(event, "throw") && strcmp(event, "memory");
    write_record(event, stack, depth, is_signal ? 3 : -1, fields);
}

static void on_fault(int number, siginfo_t *info, void *context) {
    if (sample_start) siglongjmp(*sample_start, 1);
    char fields[32];
    int is_sent = info->si_code <= 0 && info->si_pid != getpid();
    sprintf(fields, "%d\t%s", number, is_sent ? "sent" : "");
    record("signal", fields);
    signal(number, SIG_DFL);

    // Rust has one handler for SIGSEGV and SIGBUS. It prints the usual stack overflow message.
    struct sigaction of_rust;
    sigaction(SIGBUS, NULL, &of_rust);
    if (number == SIGSEGV && (of_rust.sa_flags & SA_SIGINFO)) {
        signal(SIGABRT, SIG_DFL);
        of_rust.sa_sigaction(number, info, context);
    }
    raise(number);
}

// A stack cannot be unwound from every instruction, for example while a throw is switching frames.
// The unwinder then faults, and the sample is dropped.
static void on_sample(int number, siginfo_t *info, void *context) {
    static int samples;
    (void)number, (void)info, (void)context;
    int program_errno = errno;
    sigjmp_buf start;
    if (sigsetjmp(start, 1) == 0) {
        sample_start = &start;
        record("sample", "");
    }
    sample_start = NULL;
    errno = program_errno;
    if (++samples == MOST_SAMPLES) timer_delete(sampler);
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *)) {
    struct sigaction action = {.sa_sigaction = handler};
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    sigaction(number, &action, NULL);
}

__attribute__((constructor)) static void before_main(void) {
    const char *path = getenv("STAKEOUT_PROBE"), *patience = getenv("STAKEOUT_PROBE_SAMPLE_MS");
    if (!path || !patience || readlink("/proc/self/exe", program_path, PATH_MAX - 1) < 0) return;
    // The first backtrace loads the unwinder, which is not safe to do in a signal handler.
    void *frame;
    backtrace(&frame, 1);
    snprintf(trace_path, sizeof trace_path, "%s", path);

    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    int faults[] = {SIGILL, SIGABRT, SIGFPE, SIGSEGV};
    for (size_t at = 0; at < sizeof faults / sizeof *faults; at++) handle(faults[at], on_fault);

    // Unlike an interval timer, a POSIX timer does not survive an exec.
    long ms = atol(patience);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMAX - 2};
    struct itimerspec times = {{0, SAMPLE_INTERVAL_NS}, {ms / 1000, ms % 1000 * 1000000}};
    if (ms > 0 && timer_create(CLOCK_MONOTONIC, &event, &sampler) == 0) {
        handle(event.sigev_signo, on_sample);
        timer_settime(sampler, 0, &times, NULL);
    }
}

// A Rust panic starts to unwind here.
_Unwind_Reason_Code _Unwind_RaiseException(struct _Unwind_Exception *exception) {
    static int throws;
    if (throws++ < MOST_THROWS) record("throw", "");
    __typeof__(&_Unwind_RaiseException) raise_exception;
    *(void **)&raise_exception = dlsym(RTLD_NEXT, "_Unwind_RaiseException");
    // If only a plug-in links the unwinder, as under Python, it is not among the global symbols.
    if (!raise_exception) {
        *(void **)&raise_exception = dlsym(dlopen("libgcc_s.so.1", RTLD_NOW), "_Unwind_RaiseException");
    }
    return raise_exception(exception);
}

#include "probe_heap.c"
