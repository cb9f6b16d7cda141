#include "client/cli/array/contents.h"

#include <stdlib.h>
#include <string.h>

#include "client/cli/array/api_types.h"
#include "common/text.h"

enum { MOST_ENTRIES = 100000 };

struct array_entry *contents_add(struct contents *contents, const char *name, const rowpipe_array *array,
                                 const char *unreadable, struct rp_error *error)
{
    if (contents->count == MOST_ENTRIES) {
        rp_error_set(error, RP_LIMIT, "it holds more than %d arrays, which is the limit", MOST_ENTRIES);
        return NULL;
    }
    struct array_entry *entries = reallocarray(contents->entries, contents->count + 1, sizeof *entries);
    if (entries) {
        contents->entries = entries;
        struct array_entry *entry = &entries[contents->count++];
        *entry = (struct array_entry){strdup(name), array ? *array : (rowpipe_array){0},
                                      unreadable ? strdup(unreadable) : NULL};
        if (entry->name && (entry->unreadable || !unreadable))
            return entry;
    }
    rp_out_of_memory(error);
    return NULL;
}

void contents_free(struct contents *contents)
{
    for (size_t each = 0; each < contents->count; each++) {
        free(contents->entries[each].name);
        free(contents->entries[each].unreadable);
    }
    free(contents->entries);
    *contents = (struct contents){0};
}

typedef bool name_test(const struct array_entry *entry, const char *name);

static const char *without_slash(const char *name)
{
    return name + (name[0] == '/');
}

static bool is_named(const struct array_entry *entry, const char *name)
{
    return !strcmp(without_slash(entry->name), without_slash(name));
}

/* Slashes separate groups, and points the fields of a struct. */
static bool path_ends_in(const struct array_entry *entry, const char *name)
{
    const size_t length = strlen(name), whole = strlen(entry->name);
    return length && length < whole && strchr("/.", entry->name[whole - length - 1]) &&
           !strcmp(entry->name + whole - length, name);
}

static bool any_passes(const struct contents *contents, name_test *test, const char *name)
{
    for (size_t each = 0; each < contents->count; each++)
        if (test(&contents->entries[each], name))
            return true;
    return false;
}

bool contents_has(const struct contents *contents, const char *name)
{
    return any_passes(contents, is_named, name) || any_passes(contents, path_ends_in, name);
}

uint64_t number_in_name(const char *name, const char *prefix)
{
    uint64_t number;
    return !strncmp(name, prefix, strlen(prefix)) && rp_parse_count(name + strlen(prefix), &number) ? number
                                                                                                    : 0;
}

/* Ends the message with as many entries as it has room for, the numeric ones first. `test` may be NULL. */
static void append_choice(struct rp_error *error, const struct contents *contents, name_test *test,
                          const char *name)
{
    static const char more[] = " and more, which `rowpipe info` lists";
    const size_t room = sizeof error->message - sizeof more;
    size_t used = strnlen(error->message, room - 1);
    const char *separator = " ";
    for (size_t turn = 0; turn < 2 * contents->count; turn++) {
        const bool is_first_pass = turn < contents->count;
        const struct array_entry *entry = &contents->entries[is_first_pass ? turn : turn - contents->count];
        if (!entry->unreadable != is_first_pass || (test && !test(entry, name)))
            continue;
        const size_t size =
            (size_t)snprintf(error->message + used, room - used, "%s%s: %s", separator, entry->name,
                             entry->unreadable ? entry->unreadable : array_text(&entry->array).text);
        if (size >= room - used) {
            memcpy(error->message + used, more, sizeof more);
            return;
        }
        used += size;
        separator = "; ";
    }
}

static bool may_be_data(const struct array_entry *entry, const char *name)
{
    return entry->failed_to_open || (!entry->unreadable && !entry->is_auxiliary);
}

static bool is_direct_data(const struct array_entry *entry, const char *name)
{
    return may_be_data(entry, name) && !entry->is_indirect;
}

static bool is_default(const struct array_entry *entry, const char *name)
{
    return entry->is_default;
}

static bool is_member_of(const struct array_entry *entry, const char *name)
{
    const size_t length = strlen(name);
    return !entry->unreadable && !strncmp(entry->name, name, length) && entry->name[length] &&
           strchr("/{(", entry->name[length]);
}

static size_t count_passing(const struct contents *contents, name_test *test)
{
    size_t count = 0;
    for (size_t each = 0; each < contents->count; each++)
        count += test(&contents->entries[each], NULL);
    return count;
}

/* A file's only direct array comes before the others, since release 0.1.0 saw no other and took it. */
static name_test *test_for_no_name(const struct contents *contents)
{
    if (any_passes(contents, is_default, NULL))
        return is_default;
    return count_passing(contents, is_direct_data) == 1 ? is_direct_data : may_be_data;
}

/* For whoever relied on that, in a file whose default is another array. */
static void note_passed_over(const struct contents *contents, const char *file_name,
                             const struct array_entry *chosen, struct rp_notes *notes)
{
    if (count_passing(contents, is_direct_data) != 1)
        return;
    const struct array_entry *direct = contents->entries;
    while (!is_direct_data(direct, NULL))
        direct++;
    if (!direct->unreadable && strcmp(array_text(&direct->array).text, array_text(&chosen->array).text) != 0)
        rp_note(notes, "%s: took #%.60s, and not #%.60s; name the one that is meant as FILE#NAME", file_name,
                chosen->name, direct->name);
}

static void note_others(const struct contents *contents, const char *file_name,
                        const struct array_entry *chosen, struct rp_notes *notes)
{
    const struct array_entry *const end = contents->entries + contents->count;
    for (const struct array_entry *other = contents->entries; other < end; other++) {
        if (other != chosen && may_be_data(other, NULL)) {
            rp_note(notes,
                    "%s: took #%.60s, but the data may be #%.60s; name the one that is meant as FILE#NAME",
                    file_name, chosen->name, other->name);
            return;
        }
    }
    for (const struct array_entry *other = contents->entries; other < end; other++) {
        if (other->unreadable && !other->is_auxiliary && !is_member_of(chosen, other->name)) {
            rp_note(notes,
                    "%s: took #%.60s, since #%.60s is %s, which cannot be read; if that is meant, name it as "
                    "FILE#NAME",
                    file_name, chosen->name, other->name, other->unreadable);
            return;
        }
    }
}

const struct array_entry *contents_choose(const struct contents *contents, const char *file_name,
                                          const char *name, struct rp_notes *notes, struct rp_error *error)
{
    const struct array_entry *chosen = NULL;
    size_t matches = 0;
    name_test *const test = !name                                  ? test_for_no_name(contents)
                            : any_passes(contents, is_named, name) ? is_named
                                                                   : path_ends_in;
    for (size_t each = 0; each < contents->count; each++) {
        const struct array_entry *entry = &contents->entries[each];
        if (test(entry, name)) {
            chosen = entry;
            matches++;
        }
    }
    if (matches == 1 && !chosen->unreadable) {
        if (!name)
            (chosen->is_default ? note_passed_over : note_others)(contents, file_name, chosen, notes);
        return chosen;
    }

    if (contents->count == 0) {
        rp_error_set(error, RP_INVALID, "%s holds no array", file_name);
        return NULL;
    }
    if (matches == 1) {
        rp_error_set(error, RP_INVALID, "%s#%s is %s, which cannot be read as rows of numbers", file_name,
                     name ? name : chosen->name, chosen->unreadable);
        if (any_passes(contents, is_member_of, chosen->name)) {
            rp_append(error->message, sizeof error->message, ". It holds");
            append_choice(error, contents, is_member_of, chosen->name);
        }
        return NULL;
    }
    if (name)
        rp_error_set(error, RP_INVALID, "%s has %s array named '%.100s'. It holds", file_name,
                     matches ? "more than one" : "no", name);
    else if (matches)
        rp_error_set(error, RP_INVALID, "%s has %zu numeric arrays; choose one as FILE#NAME. It holds",
                     file_name, matches);
    else
        rp_error_set(error, RP_INVALID, "%s has no numeric array. It holds", file_name);
    append_choice(error, contents, name && matches ? test : NULL, name);
    return NULL;
}
