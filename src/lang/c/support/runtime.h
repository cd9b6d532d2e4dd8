// What a generated harness uses to turn an input into arguments. fuzz/entry.rs decodes inputs alike.

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct stakeout_input {
    const uint8_t *data;
    size_t size;
};

// How far a harness has come with one input.
enum stakeout_stage { STAKEOUT_SETUP, STAKEOUT_CALL, STAKEOUT_CLEANUP };

enum stakeout_form { STAKEOUT_BYTES, STAKEOUT_TERMINATED, STAKEOUT_TEXT };

void stakeout_enter(enum stakeout_stage stage);

// Records whether the call accepted its input.
void stakeout_answer(int is_accepted);

// The number of the entry point that this process runs.
int stakeout_entry(void);

// Fills a number from the front of the input, and with zeros once that is used up.
void stakeout_number(struct stakeout_input *input, void *number, size_t size);

// Returns a heap block with the input up to the next separator, or with all of it.
char *stakeout_bytes(struct stakeout_input *input, int is_last, enum stakeout_form form, size_t *size);

// Whether a heap block has not been freed.
int stakeout_is_live(const void *block);

#ifdef __cplusplus
}
#endif
