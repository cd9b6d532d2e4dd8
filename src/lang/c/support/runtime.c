// Linked into every harness. It decodes inputs, and it replays them in place of libFuzzer if
// STAKEOUT_REPLAY is set. It is compiled with no sanitizer and no line tables.

#define _GNU_SOURCE
#include "runtime.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int __real_LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
__attribute__((weak)) int LLVMFuzzerInitialize(int *count, char ***args);
int __real_main(int count, char **args);
int __asan_address_is_poisoned(const volatile void *address);
int __asan_get_report_access_type(void);
size_t __asan_get_report_access_size(void);
size_t __sanitizer_get_allocated_size(const volatile void *block);
int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t),
                                              void (*)(const volatile void *));
extern uint8_t __start___sancov_cntrs[], __stop___sancov_cntrs[];
extern __thread uintptr_t __sancov_lowest_stack;

// These values, and the layout of an answer, are those that fuzz/replay.rs reads.
enum ending { NOT_RUN, RETURNED, DIED, HUNG, EXHAUSTED, STALLED };
struct answer {
    uint32_t ending, stage, new_blocks, stack_bytes, microseconds, is_accepted;
};

// A slow failure counts as this many towards the limit on failures.
enum { SLOW_WEIGHT = 16 };

static struct answer unread, *volatile answer = &unread;
static struct stakeout_input searched;
static int entry, is_always_terminated, is_heap_damaged;
static long long heap_bytes, heap_limit;

void stakeout_enter(enum stakeout_stage stage) { answer->stage = stage; }

void stakeout_answer(int is_accepted) { answer->is_accepted = is_accepted; }

int stakeout_entry(void) { return entry; }

int stakeout_is_live(const void *block) { return !__asan_address_is_poisoned(block); }

static void skip(struct stakeout_input *input, size_t size) {
    size = size < input->size ? size : input->size;
    input->data += size;
    input->size -= size;
}

void stakeout_number(struct stakeout_input *input, void *number, size_t size) {
    memset(number, 0, size);
    memcpy(number, input->data, size < input->size ? size : input->size);
    skip(input, size);
}

char *stakeout_bytes(struct stakeout_input *input, int is_last, enum stakeout_form form, size_t *size) {
    const uint8_t *start = input->data;
    size_t length = is_last ? input->size : 0;
    while (length < input->size &&
           !(start[length] == 0xff && length + 1 < input->size && start[length + 1] == 0xfe)) {
        length++;
    }
    skip(input, length + 2);
    *size = form == STAKEOUT_TEXT ? 0 : length;
    while (*size < length && start[*size]) ++*size;

    // To many functions a length of zero means that the text has a terminator.
    int is_terminated = form != STAKEOUT_BYTES || is_always_terminated || *size == 0;
    char *block = malloc(*size + is_terminated);
    memcpy(block, start, *size);
    if (is_terminated) block[*size] = 0;
    return block;
}

// A search goes on after a bad read, so that a shallow one hides nothing. The sanitizer reports each
// place once, and calls this as it does.
void __asan_on_error(void) {
    static int errors;
    is_heap_damaged |= __asan_get_report_access_type() || !__asan_get_report_access_size();
    if (!searched.data || is_heap_damaged) return;
    char name[32];
    sprintf(name, "found/read-%d", errors++);
    int file = open(name, O_WRONLY | O_CREAT, 0600);
    if (file < 0 || write(file, searched.data, searched.size) < 0) is_heap_damaged = 1;
    close(file);
}

int __wrap_LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    searched = (struct stakeout_input){data, size};
    int verdict = __real_LLVMFuzzerTestOneInput(data, size);
    if (is_heap_damaged) abort();
    return verdict;
}

static void end_with(enum ending ending) {
    answer->ending = ending;
    _exit(1);
}

static void on_timer(int number) { end_with(number == SIGPROF ? HUNG : STALLED); }

static void on_malloc(const volatile void *block, size_t size) {
    if (block && (heap_bytes += size) > heap_limit) end_with(EXHAUSTED);
}

static void on_free(const volatile void *block) {
    // Asking for the size of a block that was freed would be reported in place of the real error.
    if (!__asan_address_is_poisoned(block)) heap_bytes -= __sanitizer_get_allocated_size(block);
}

// Maps a file in the working folder. A size of zero keeps the size that the file has.
static void *map(const char *name, size_t size) {
    int file = open(name, O_RDWR | O_CREAT, 0600);
    struct stat status;
    if (file < 0 || (size && ftruncate(file, size)) || fstat(file, &status)) exit(2);
    void *bytes = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (bytes == MAP_FAILED) exit(2);
    close(file);
    return bytes;
}

static void run(const uint8_t *input, size_t size, long ms, uint8_t *blocks) {
    size_t count = __stop___sancov_cntrs - __start___sancov_cntrs;
    memset(__start___sancov_cntrs, 0, count);
    uint8_t *copy = memcpy(malloc(size), input, size);
    uintptr_t top = __sancov_lowest_stack = (uintptr_t)__builtin_frame_address(0);
    heap_bytes = 0;
    answer->stage = STAKEOUT_CALL;
    alarm(ms / 100 + 10);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {ms / 1000, ms % 1000 * 1000}}, NULL);
    clock_t started = clock();
    __real_LLVMFuzzerTestOneInput(copy, size);
    answer->microseconds = clock() - started;
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    free(copy);
    answer->stack_bytes = top - __sancov_lowest_stack;
    for (size_t at = 0; at < count; at++) {
        if (__start___sancov_cntrs[at] && !blocks[at]) blocks[at] = 1, answer->new_blocks++;
    }
    answer->ending = RETURNED;
}

// Runs the inputs in a child process, and starts another after each failure. The file `inputs` has
// their number, the offset at which each starts, the offset of the end, and then their bytes.
static void replay(long ms, int most_failures) {
    uint32_t *inputs = map("inputs", 0), count = inputs[0], next = 0;
    struct answer *answers = map("answers", count * sizeof *answers);
    uint8_t *blocks = map("blocks", __stop___sancov_cntrs - __start___sancov_cntrs);
    while (next < count && most_failures > 0) {
        pid_t child = fork();
        if (child < 0) exit(2);
        if (child == 0) {
            int nowhere = open("/dev/null", O_WRONLY);
            dup2(nowhere, STDOUT_FILENO);
            dup2(nowhere, STDERR_FILENO);
            signal(SIGPROF, on_timer);
            signal(SIGALRM, on_timer);
            __sanitizer_install_malloc_and_free_hooks(on_malloc, on_free);
            for (; next < count; next++) {
                answer = &answers[next];
                run((uint8_t *)inputs + inputs[next + 1], inputs[next + 2] - inputs[next + 1], ms, blocks);
            }
            _exit(0);
        }
        waitpid(child, NULL, 0);
        while (next < count && answers[next].ending == RETURNED) next++;
        if (next == count) break;
        most_failures -= answers[next].ending == NOT_RUN ? 1 : SLOW_WEIGHT;
        if (answers[next].ending == NOT_RUN) answers[next].ending = DIED;

        char report[32], folder[32], moved[64];
        sprintf(report, "sanitizer.%d", child);
        sprintf(folder, "%u", next++);
        sprintf(moved, "%s/sanitizer", folder);
        mkdir(folder, 0700);
        rename(report, moved);
    }
}

// The linker's --wrap puts this before libFuzzer's own main function.
int __wrap_main(int count, char **args) {
    const char *chosen = getenv("STAKEOUT_ENTRY"), *limits = getenv("STAKEOUT_REPLAY");
    if (chosen) sscanf(chosen, "%d %d", &entry, &is_always_terminated);
    long ms;
    int most_failures;
    if (!limits || sscanf(limits, "%ld %d %lld", &ms, &most_failures, &heap_limit) != 3) {
        return __real_main(count, args);
    }
    if (LLVMFuzzerInitialize) LLVMFuzzerInitialize(&count, &args);
    replay(ms, most_failures);
    _exit(0);
}
