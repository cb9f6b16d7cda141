#include "client/cli/formats/tiff/series.h"

#include <stdlib.h>
#include <string.h>

bool series_is_in_one_file(const struct series *series)
{
    for (size_t each = 0; each < series->run_count; each++)
        if (series->runs[each].file)
            return false;
    return true;
}

void series_list_free(struct series_list *list)
{
    for (size_t each = 0; each < list->count; each++) {
        for (size_t run = 0; run < list->all[each].run_count; run++)
            free(list->all[each].runs[run].file);
        free(list->all[each].runs);
    }
    free(list->all);
    *list = (struct series_list){0};
}

/* The room doubles at each power of two. */
void *grow_by_one(void *items, size_t count, size_t item_size)
{
    char *larger = count & (count - 1) ? items : reallocarray(items, 2 * count + 1, item_size);
    if (larger)
        memset(larger + count * item_size, 0, item_size);
    return larger;
}
