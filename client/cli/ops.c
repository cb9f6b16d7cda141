/* rowpipe ops: the daemon's operations, with their help, and its presets. */
#include <strings.h>

#include "client/cli/array/api_types.h"
#include "client/cli/command/arguments.h"
#include "client/cli/command/daemon.h"
#include "client/cli/command/print.h"
#include "common/text.h"
#include "common/util.h"

static json_t *operation_json(const rowpipe_operation *operation)
{
    return json_pack("{so so so so so}", "name", json_text(operation->name), "usage",
                     json_text(operation->usage), "takes", json_text(operation->takes), "summary",
                     json_text(operation->summary), "help", json_text(operation->help));
}

static const rowpipe_operation *find_operation(const rowpipe_catalogue *catalogue, const char *name)
{
    for (size_t each = 0; each < catalogue->operation_count; each++)
        if (!strcasecmp(name, catalogue->operations[each]->name))
            return catalogue->operations[each];
    return NULL;
}

static const rowpipe_preset *find_preset(const rowpipe_catalogue *catalogue, const char *name)
{
    for (size_t each = 0; each < catalogue->preset_count; each++)
        if (!strcasecmp(name, catalogue->presets[each]->name))
            return catalogue->presets[each];
    return NULL;
}

static json_t *preset_json(const rowpipe_catalogue *catalogue, const rowpipe_preset *preset)
{
    return json_pack("{so so sb}", "name", json_text(preset->name), "chain", json_text(preset->chain),
                     "hides_operation", find_operation(catalogue, preset->name) != NULL);
}

static json_t *catalogue_json(const rowpipe_catalogue *catalogue)
{
    json_t *operations = json_array(), *presets = json_array();
    for (size_t each = 0; each < catalogue->operation_count; each++)
        json_array_append_new(operations, operation_json(catalogue->operations[each]));
    for (size_t each = 0; each < catalogue->preset_count; each++)
        json_array_append_new(presets, preset_json(catalogue, catalogue->presets[each]));
    return json_pack("{so so}", "operations", operations, "presets", presets);
}

static void print_catalogue(const rowpipe_catalogue *catalogue)
{
    int width = 0;
    for (size_t each = 0; each < catalogue->operation_count; each++)
        width = (int)rp_max(width, strlen(catalogue->operations[each]->name));
    puts("Operations:");
    for (size_t each = 0; each < catalogue->operation_count; each++) {
        const rowpipe_operation *operation = catalogue->operations[each];
        print_line(stdout, "  %-*s  %s%s", width, operation->name, operation->summary,
                   find_preset(catalogue, operation->name) ? " (hidden by a preset)" : "");
    }

    for (size_t each = 0; each < catalogue->preset_count; each++)
        width = (int)rp_max(width, strlen(catalogue->presets[each]->name));
    if (catalogue->preset_count)
        puts("\nPresets:");
    for (size_t each = 0; each < catalogue->preset_count; each++)
        print_line(stdout, "  %-*s  %s", width, catalogue->presets[each]->name,
                   catalogue->presets[each]->chain);
    puts("\n\"rowpipe ops NAME\" gives an operation's arguments and help.");
}

static void print_operation(const rowpipe_operation *operation)
{
    print_line(stdout, "%s", operation->usage);
    putchar('\n');
    print_paragraph(stdout, 2, operation->summary);
    print_line(stdout, "  Takes: %s", operation->takes);
    if (*operation->help)
        putchar('\n');
    print_paragraph(stdout, 2, operation->help);
}

static void print_preset(const rowpipe_preset *preset, const rowpipe_operation *hidden)
{
    print_line(stdout, "%s = %s", preset->name, preset->chain);
    puts("\n  A preset from the daemon's configuration. It may stand for a step.");
    if (hidden) {
        puts("  It hides this operation:\n");
        print_operation(hidden);
    }
}

static bool fail_name(const rowpipe_catalogue *catalogue, const char *name, struct rp_error *error)
{
    struct rp_guess guess = {.word = name};
    for (size_t each = 0; each < catalogue->preset_count; each++)
        rp_guess_offer(&guess, catalogue->presets[each]->name);
    for (size_t each = 0; each < catalogue->operation_count; each++)
        rp_guess_offer(&guess, catalogue->operations[each]->name);
    if (guess.best)
        return rp_fail(error, RP_INVALID, "no operation or preset \"%s\"; did you mean \"%s\"?", name,
                       guess.best);
    return rp_fail(error, RP_INVALID, "no operation or preset \"%s\"; \"rowpipe ops\" lists them", name);
}

static bool show_all(const rowpipe_catalogue *catalogue, bool json, struct rp_error *error)
{
    if (json)
        return print_json(stdout, catalogue_json(catalogue), error);
    print_catalogue(catalogue);
    return true;
}

static bool show_one(const rowpipe_catalogue *catalogue, const char *name, bool json, struct rp_error *error)
{
    const rowpipe_preset *preset = find_preset(catalogue, name);
    const rowpipe_operation *operation = find_operation(catalogue, name);
    if (!preset && !operation)
        return fail_name(catalogue, name, error);
    if (json)
        return print_json(stdout, preset ? preset_json(catalogue, preset) : operation_json(operation), error);
    if (preset)
        print_preset(preset, operation);
    else
        print_operation(operation);
    return true;
}

static bool ask(rowpipe_connection *connection, const char *name, bool json, struct rp_error *error)
{
    rowpipe_error cause;
    rowpipe_catalogue *catalogue = rowpipe_get_catalogue(connection, &cause);
    if (!catalogue)
        return fail_as(error, &cause);
    const bool shown = name ? show_one(catalogue, name, json, error) : show_all(catalogue, json, error);
    rowpipe_catalogue_free(catalogue);
    return shown;
}

static bool list_operations(const struct arguments *arguments, struct rp_error *error)
{
    struct daemon daemon;
    const bool done = daemon_find_or_start(&daemon, arguments, error) &&
                      ask(daemon.connection, arguments->words[0], arguments->given[FLAG_JSON], error);
    daemon_close(&daemon);
    return done;
}

static const struct poptOption flags[] = {JSON_FLAG, DAEMON_FLAGS, LAST_FLAGS};

const struct command ops_command = {
    .name = "ops",
    .usage = "[NAME] [FLAG]...",
    .summary = "List the operations and presets, or describe one",
    .help = "Example:\n"
            "  rowpipe ops phasefit\n",
    .most_words = 1,
    .flags = flags,
    .run = list_operations,
};
