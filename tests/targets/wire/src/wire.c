#include "wire.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct wire_reader {
    char *last;
};

wire_reader *wire_reader_new(void) { return calloc(1, sizeof(wire_reader)); }

void wire_reader_free(wire_reader *reader) {
    free(reader->last);
    free(reader);
}

int wire_last_byte(const uint8_t *data, size_t size) {
    if (size < 2 || data[0] != WIRE_MAGIC || data[1] > size) return -1;
    return data[data[1]];
}

size_t wire_value_length(const char *line) {
    if (strncmp(line, "key", 3) != 0) return 0;
    return strlen(strchr(line, '=')) - 1;
}

int wire_depth(const char *text) {
    volatile int inner = *text == '[' ? wire_depth(text + 1) + 1 : 0;
    return inner;
}

int wire_reader_feed(wire_reader *reader, const char *text, size_t length) {
    free(reader->last);
    reader->last = calloc(1, 8);
    if (length < 5 || memcmp(text, "reset", 5) != 0) return 0;
    free(reader->last);
    return 1;
}

int wire_read_name(FILE *file) {
    volatile char name[8] = {0};
    if (fgetc(file) != '@') return -1;
    for (int at = 0, next; (next = fgetc(file)) != EOF; at++) name[at] = (char)next;
    return name[0];
}

void wire_split(const char *text, void (*on_field)(const char *field, void *user), void *user) {
    for (; *text; text += *text == '\\' ? 2 : 1) {
        if (*text == ',') on_field(text + 1, user);
    }
}

size_t wire_label(const char *name, size_t size) { return strlen(name) + size; }

void wire_hex(const uint8_t *data, size_t size, char *out) {
    for (size_t at = 0; at < size; at++) sprintf(out + 2 * at, "%02x", data[at]);
}

size_t wire_copy(const char *text, char *out, size_t out_size) {
    return (size_t)snprintf(out, out_size, "%s", text);
}

int wire_magic(const char *header) { return header[7]; }

void wire_adopt(char *text) { free(text); }

int wire_sum_words(const uint8_t *data, size_t size) {
    assert(size % 2 == 0);
    int sum = 0;
    for (size_t at = 0; at < size; at += 2) sum += data[at] << 8 | data[at + 1];
    return sum;
}

void wire_bounds(const char *text, int *result) {
    if (*text == '[') result[1] = result[0] = 1;
}

int wire_checksum(const uint8_t *data, size_t size) { return size == 3 ? data[3] : 0; }
