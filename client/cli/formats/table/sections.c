#include "client/cli/formats/table/sections.h"

#include <stdlib.h>

#include "client/cli/formats/table/layout.h"

struct search {
    const char *text;
    struct sections *sections;
    struct text_line last_row;
};

static bool add_section(void *context, const struct text_line *last_row)
{
    struct search *search = context;
    struct sections *sections = search->sections;
    sections->are_too_many = sections->count == MOST_SECTIONS;
    if (sections->are_too_many)
        return false;
    sections->all[sections->count++] =
        (struct section){(size_t)(search->last_row.next - search->text),
                         (size_t)(last_row->next - search->text), search->last_row.number, last_row->number};
    search->last_row = *last_row;
    return true;
}

bool sections_find(const char *text, const struct table_options *options, bool at_empty_rows,
                   struct sections *sections, struct rp_error *error)
{
    const struct scope scope = table_scope(text, options);
    *sections =
        (struct sections){malloc(MOST_SECTIONS * sizeof *sections->all), .separator = scope.separator};
    if (!sections->all)
        return rp_out_of_memory(error);
    struct search search = {text, sections, {.next = text}};
    if (!find_table_ends(&scope, at_empty_rows, add_section, &search))
        sections->count = 0;
    if (sections->count && line_advance_to_content(&search.last_row))
        sections->trailing_line = search.last_row.number;
    return true;
}

bool section_parse(char *text, const struct sections *sections, size_t index,
                   const struct table_options *options, uint64_t limit, struct table *table,
                   struct rp_error *error)
{
    const struct section *section = &sections->all[index];
    struct table_options own = *options;
    own.separator = sections->separator;
    own.lines_before = section->lines_before;
    own.last_line = 0;
    const char next = text[section->end];
    text[section->end] = '\0';
    const bool parsed = table_parse(text + section->start, &own, limit, table, error);
    text[section->end] = next;
    return parsed;
}
