#include "common/size-hint.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/units.h"

struct suggestion size_hint(const char *text) {
    struct suggestion suggestion = {.word = text};
    size_t length = strspn(text, "0123456789");
    const char *unit = text + length + strspn(text + length, " ");
    int prefix = toupper((unsigned char)*unit);
    if (length > 0 && length < 10 && prefix && strchr("KMGT", prefix) && parse_size(text) == 0 &&
        (!unit[1] || strcasecmp(unit + 1, "B") == 0 || strcasecmp(unit + 1, "i") == 0 ||
         strcasecmp(unit + 1, "iB") == 0))
        (void)snprintf(suggestion.hint, sizeof(suggestion.hint),
                       "; did you mean \"%.*s%c\"? 1K is 1024", (int)length, text, prefix);
    return suggestion;
}
