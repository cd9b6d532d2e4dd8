// The allocator's hooks, compiled with probe.c. They record the stack at a failed allocation.
//
// With $STAKEOUT_PROBE_HEAP they also keep a sample of the live blocks by the stack that allocated
// them (a site), and at that failure they write a line for each site that matters:
// `held TAB stack TAB its bytes TAB its blocks TAB the bytes that it points to`.

#include <stdint.h>

enum {
    // One byte in this many is sampled.
    SAMPLE_INTERVAL = 1 << 18,
    // A block of at least this size is always tracked, since it may be a collection's buffer.
    LARGE_BLOCK = 1 << 16,
    // The first few blocks of each smaller size are tracked too, since a growing collection asks
    // for each size once.
    FIRST_OF_A_SIZE = 4,
    BUCKETS = 1 << 15,
    WAYS = 4,
    SITES = 1 << 12,
    SITE_DEPTH = 64,
    // Blocks that were allocated together are adjacent, so a pointer counts as reaching the whole 1
    // MiB region that it points into.
    REGION_BITS = 20,
    REGIONS = 1 << 16,
    // A collection points into at least this many regions. A box around one large buffer does not.
    LEAST_REGIONS = 8,
    WORDS_READ = 1 << 16,
    MOST_FAILURES = 100,
};

static struct site {
    uint64_t hash, bytes, blocks, words;
    int depth;
    void *stack[SITE_DEPTH];
} sites[SITES];

static struct block {
    void *start;
    struct site *site;
    // `weight` is the number of bytes that this sample represents, or 0 if the block was tracked
    // without being sampled.
    size_t size, weight;
} blocks[BUCKETS * WAYS];

static struct region {
    uintptr_t number;
    uint64_t bytes;
    struct site *last_visitor;
} regions[REGIONS];

static int is_profiling, is_locked;
static __thread __attribute__((tls_model("initial-exec"))) struct {
    int is_busy;
    uint64_t random;
    int64_t until_sample;
} self;

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void __libc_free(void *);

__attribute__((constructor)) static void start_profiling(void) {
    is_profiling = getenv("STAKEOUT_PROBE_HEAP") != NULL;
}

static uint64_t mixed(uint64_t number) {
    number = (number ^ number >> 31) * 0x9e3779b97f4a7c15;
    return number ^ number >> 29;
}

static void lock(void) {
    while (__atomic_exchange_n(&is_locked, 1, __ATOMIC_ACQUIRE)) sched_yield();
}

static void unlock(void) { __atomic_store_n(&is_locked, 0, __ATOMIC_RELEASE); }

// Returns the entry in `address`'s bucket that holds `start`. A NULL `start` finds a free entry.
static struct block *entry_of(void *address, void *start) {
    struct block *bucket = &blocks[mixed((uintptr_t)address) % BUCKETS * WAYS];
    for (int way = 0; way < WAYS; way++) {
        if (__atomic_load_n(&bucket[way].start, __ATOMIC_RELAXED) == start) return &bucket[way];
    }
    return NULL;
}

static struct site *site_of(void **stack, int depth) {
    uint64_t hash = 0;
    for (int at = 0; at < depth; at++) hash = mixed(hash + (uintptr_t)stack[at]) | 1;
    for (int step = 0; step < 16; step++) {
        struct site *site = &sites[((hash >> 1) + step) % SITES];
        if (!site->hash) {
            site->hash = hash, site->depth = depth;
            memcpy(site->stack, stack, depth * sizeof *stack);
        }
        if (site->hash == hash) return site;
    }
    return NULL;
}

static void track(void *start, size_t size) {
    static unsigned char seen[LARGE_BLOCK / sizeof(void *)];
    size_t weight = size >= SAMPLE_INTERVAL ? size : 0;
    // The intervals vary, so that they do not fall in step with a loop.
    if (!weight) self.until_sample -= size;
    for (; self.until_sample < 0; weight += SAMPLE_INTERVAL) {
        self.until_sample += mixed(++self.random * 0x9e3779b97f4a7c15) % (2 * SAMPLE_INTERVAL);
    }
    unsigned char *count = size < LARGE_BLOCK ? &seen[size / sizeof(void *)] : NULL;
    if (count && *count < FIRST_OF_A_SIZE) {
        ++*count;
    } else if (count && !weight) {
        return;
    }

    void *stack[SITE_DEPTH];
    self.is_busy = 1;
    int depth = backtrace(stack, SITE_DEPTH);
    self.is_busy = 0;
    lock();
    struct block *block = entry_of(start, NULL);
    struct site *site = block ? site_of(stack, depth) : NULL;
    if (site) *block = (struct block){start, site, size, weight};
    unlock();
}

static struct block untrack(void *start) {
    struct block was = {0}, *block = is_profiling && start ? entry_of(start, start) : NULL;
    if (block) {
        lock();
        was = *block, block->start = NULL;
        unlock();
    }
    return was;
}

static struct region *region_of(uintptr_t address) {
    uintptr_t number = address >> REGION_BITS;
    struct region *region = &regions[number % REGIONS];
    while (region->bytes && region->number != number) {
        region = &regions[(region - regions + 1) % REGIONS];
    }
    return region;
}

// The sampled bytes in the regions that a site's blocks point into. Any word may be a pointer.
static uint64_t reach_of(struct site *site) {
    uint64_t bytes = 0, count = 0, step = site->words / WORDS_READ + 1;
    for (struct block *block = blocks; block < blocks + BUCKETS * WAYS; block++) {
        if (!block->start || block->site != site) continue;
        size_t length = block->size / sizeof(uintptr_t);
        for (size_t from = 0; from < length; from += step) {
            size_t at = from + mixed(from + (uintptr_t)block->start) % step;
            if (at >= length) continue;
            struct region *region = region_of(((uintptr_t *)block->start)[at]);
            if (region->bytes && region->last_visitor != site) {
                region->last_visitor = site, bytes += region->bytes, count++;
            }
        }
    }
    return count < LEAST_REGIONS ? 0 : bytes;
}

// Writes a `held` record for each site. Writes nothing if the failed request was larger than all
// live memory, since that request alone is then the cause.
static void report_holders(size_t request) {
    uint64_t total = 0;
    lock();
    for (struct block *block = blocks; block < blocks + BUCKETS * WAYS; block++) {
        if (!block->start) continue;
        struct site *site = block->site;
        site->bytes += block->weight, site->words += block->size / sizeof(uintptr_t);
        site->blocks += block->size < LARGE_BLOCK && block->weight ? block->weight / block->size : 1;
        struct region *region = region_of((uintptr_t)block->start);
        region->number = (uintptr_t)block->start >> REGION_BITS, region->bytes += block->weight;
        total += block->weight;
    }
    for (struct site *site = sites; site < sites + SITES && request < total; site++) {
        uint64_t reach = site->words >= LEAST_REGIONS ? reach_of(site) : 0;
        char fields[80];
        sprintf(fields, "%lu\t%lu\t%lu", site->bytes, site->blocks, reach);
        if (site->bytes || reach) write_record("held", site->stack, site->depth, -1, fields);
    }
    unlock();
}

static void *observed(void *block, size_t size) {
    static int failures;
    if (block && is_profiling && !self.is_busy) track(block, size);
    if (!block && size && !self.is_busy && failures++ < MOST_FAILURES) {
        self.is_busy = 1;
        if (is_profiling && failures == 1) report_holders(size);
        record("memory", "");
        self.is_busy = 0;
    }
    return block;
}

void *malloc(size_t size) { return observed(__libc_malloc(size), size); }
void *calloc(size_t count, size_t size) { return observed(__libc_calloc(count, size), count * size); }

void *realloc(void *old, size_t size) {
    struct block was = untrack(old);
    void *block = __libc_realloc(old, size);
    if (!block && size && was.start) {
        lock();
        struct block *entry = entry_of(old, NULL);
        if (entry) *entry = was;
        unlock();
    }
    return observed(block, size);
}

void free(void *block) {
    untrack(block);
    __libc_free(block);
}
