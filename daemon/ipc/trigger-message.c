#include "ipc/trigger-message.h"

#include "common/cleanup.h"
#include "common/labels.h"
#include "common/text.h"

char *trigger_firing_describe(const struct trigger_firing *firing) {
    CLEANUP(buffer_deinit) struct buffer text = {0};
    const struct label_set labels = label_set_view(firing->labels);
    struct label label;
    buffer_printf(&text, "trigger %s fired", firing->trigger);
    const char *separator = " for ";
    for (size_t cursor = 0; label_set_next(&labels, &cursor, &label); separator = ", ")
        buffer_printf(&text, "%s%.*s=\"%.*s\"", separator, (int)label.name_length, label.name,
                      (int)label.value_length, label.value);
    buffer_printf(&text, ": %s, with the value %.6g", firing->condition, firing->value);
    return text_printable(buffer_text(&text));
}
