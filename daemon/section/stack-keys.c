#include "section/stack-keys.h"

#include "common/size-hint.h"
#include "common/units.h"
#include "config/key.h"

#define MAX_STACK_BYTES (UINT64_C(56) << 10)
#define MAX_RETAIN_NS (86400 * NS_PER_SECOND)

int stack_keys_read_retain(const char *text, uint64_t *retain_ns, struct error *error) {
    return key_read_duration(text, NS_PER_SECOND, MAX_RETAIN_NS, retain_ns, error);
}

int stack_keys_read_max_memory(const char *text, uint64_t *bytes, struct error *error) {
    uint64_t size = parse_size(text);
    if (size < UINT64_C(64) << 10 || size > UINT64_C(16) << 30)
        return error_set(error, -EINVAL, "\"%.80s\" is not a size from 64K to 16G, such as 64M%s",
                         text, size_hint(text).hint);
    *bytes = size;
    return 0;
}

int stack_keys_read_stack_size(const char *text, uint64_t *bytes, struct error *error) {
    uint64_t size = parse_size(text);
    if (size == 0 || size > MAX_STACK_BYTES)
        return error_set(error, -EINVAL, "\"%.80s\" is not a size from 1K to 56K, such as 16K%s",
                         text, size_hint(text).hint);
    *bytes = size;
    return 0;
}
