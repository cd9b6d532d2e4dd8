#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "wire_config.h"

#ifndef WIRE_MAGIC
#error "callers need the library's public defines"
#endif

typedef struct wire_reader wire_reader;

wire_reader *wire_reader_new(void);
void wire_reader_free(wire_reader *reader);

// Each of the next six functions has a bug.

int wire_last_byte(const uint8_t *data, size_t size);
size_t wire_value_length(const char *line);
int wire_depth(const char *text);
int wire_reader_feed(wire_reader *reader, const char *text, size_t length);
int wire_read_name(FILE *file);
void wire_split(const char *text, void (*on_field)(const char *field, void *user), void *user);

// The others have none, but fail if a caller breaks their contracts.

size_t wire_label(const char *name, size_t size);
void wire_hex(const uint8_t *data, size_t size, char *out);
size_t wire_copy(const char *text, char *out, size_t out_size);
int wire_magic(const char *header);
void wire_adopt(char *text);
int wire_sum_words(const uint8_t *data, size_t size);
void wire_bounds(const char *text, int *result);
