/* rowpipe info: the arrays that files hold. It needs no daemon. */
#include <limits.h>

#include "client/cli/array/api_types.h"
#include "client/cli/command/arguments.h"
#include "client/cli/command/failures.h"
#include "client/cli/command/print.h"
#include "client/cli/command/progress.h"
#include "client/cli/formats/registry.h"

enum { WIDEST_NAME = 40 }; /* a longer one does not push the other lines apart */

static const char *format_name(const struct reader *reader)
{
    return (reader->format ? reader->format : &raw_format)->name;
}

static json_t *entry_json(const struct array_entry *entry)
{
    json_t *name = json_pack("{so}", "name", *entry->name ? json_text(entry->name) : json_null());
    if (entry->unreadable)
        return json_merge(name, json_pack("{ss}", "unreadable", entry->unreadable));
    return json_merge(name, json_describe(&entry->array));
}

static json_t *file_json(const char *path, const struct reader *reader)
{
    json_t *arrays = json_array();
    for (size_t each = 0; each < reader->contents.count; each++)
        json_array_append_new(arrays, entry_json(&reader->contents.entries[each]));
    return json_pack("{so ss so}", "input", json_text(path), "format", format_name(reader), "arrays", arrays);
}

static const char *shown_name(const struct array_entry *entry)
{
    return *entry->name ? entry->name : "(no name)";
}

static void print_file(const char *path, const struct reader *reader)
{
    const struct array_entry *entries = reader->contents.entries;
    const size_t count = reader->contents.count;
    if (count == 1 && !*entries->name && !entries->unreadable) {
        print_line(stdout, "%s: %s, %s", path, format_name(reader), array_text(&entries->array).text);
        return;
    }
    print_line(stdout, "%s: %s%s", path, format_name(reader), count ? "" : ", with no array");
    size_t width = 0;
    for (size_t each = 0; each < count; each++)
        width = rp_max(width, rp_min(strlen(shown_name(&entries[each])), WIDEST_NAME));
    for (const struct array_entry *entry = entries; entry < entries + count; entry++)
        print_line(stdout, "  %-*s  %s", (int)width, shown_name(entry),
                   entry->unreadable ? entry->unreadable : array_text(&entry->array).text);
}

static bool describe(const struct arguments *arguments, const char *path, struct failures *failures,
                     struct rp_error *error)
{
    struct progress progress = {0};
    struct input_spec input = arguments_input(arguments, path);
    input.counter = &progress.counter;
    progress_show(&progress, "reading");
    struct reader *reader = reader_list(&input, error);
    progress_hide(&progress);
    if (!reader)
        return false;

    failures_flush(failures);
    print_notes(&reader->notes);
    bool printed = true;
    if (arguments->given[FLAG_JSON])
        printed = print_json(stdout, json_merge(file_json(path, reader), json_notes(&reader->notes)), error);
    else
        print_file(path, reader);
    reader_close(reader);
    return printed;
}

static bool info(const struct arguments *arguments, struct rp_error *error)
{
    struct failures failures = {.inputs = arguments->word_count, .json = arguments->given[FLAG_JSON]};
    if (!arguments_check_raw(arguments, error))
        return false;
    for (size_t each = 0; each < arguments->word_count; each++)
        if (!describe(arguments, arguments->words[each], &failures, error))
            failures_add(&failures, arguments->words[each], error);
    return failures_end(&failures, error);
}

static const struct poptOption flags[] = {INPUT_FLAGS, JSON_FLAG, LAST_FLAGS};

const struct command info_command = {
    .name = "info",
    .usage = "FILE... [FLAG]...",
    .summary = "List the arrays in files, with their shapes and types",
    .help = "Where a file has several, other commands take one as FILE#NAME. Given such a\n"
            "name, FOLDER#PATTERN or an index such as FILE[::2], it shows what they choose.\n\n"
            "Example:\n"
            "  rowpipe info scan.mat run.h5 stack.tif frames/ trace.csv\n",
    .least_words = 1,
    .most_words = UINT_MAX,
    .flags = flags,
    .run = info,
};
