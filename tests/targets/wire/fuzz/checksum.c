#include <stddef.h>
#include <stdint.h>

int wire_checksum(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    wire_checksum(data, size);
    return 0;
}
