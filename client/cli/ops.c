/* rowpipe ops: the daemon's operations, with their help. */
#include <strings.h>

#include "client/cli/arguments.h"
#include "client/cli/bridge.h"
#include "client/cli/daemon.h"
#include "client/cli/print.h"
#include "common/text.h"
#include "common/util.h"

static json_t *operation_json(const rowpipe_operation *operation)
{
    return json_pack("{so so so so so}", "name", json_text(operation->name), "usage",
                     json_text(operation->usage), "takes", json_text(operation->takes), "summary",
                     json_text(operation->summary), "help", json_text(operation->help));
}

static bool show_all(const rowpipe_catalogue *catalogue, bool json, struct rp_error *error)
{
    if (json) {
        json_t *list = json_array();
        for (size_t each = 0; each < catalogue->operation_count; each++)
            json_array_append_new(list, operation_json(catalogue->operations[each]));
        return print_json(stdout, json_pack("{so}", "operations", list), error);
    }
    int width = 0;
    for (size_t each = 0; each < catalogue->operation_count; each++)
        width = (int)rp_max(width, strlen(catalogue->operations[each]->name));
    for (size_t each = 0; each < catalogue->operation_count; each++)
        print_line(stdout, "%-*s  %s", width, catalogue->operations[each]->name,
                   catalogue->operations[each]->summary);
    puts("\n\"rowpipe ops NAME\" gives an operation's arguments and help.");
    return true;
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

static bool show_one(const rowpipe_catalogue *catalogue, const char *name, bool json, struct rp_error *error)
{
    struct rp_guess guess = {.word = name};
    for (size_t each = 0; each < catalogue->operation_count; each++) {
        const rowpipe_operation *operation = catalogue->operations[each];
        rp_guess_offer(&guess, operation->name);
        if (strcasecmp(name, operation->name) != 0)
            continue;
        if (json)
            return print_json(stdout, operation_json(operation), error);
        print_operation(operation);
        return true;
    }
    if (guess.best)
        return rp_fail(error, RP_INVALID, "no operation \"%s\"; did you mean \"%s\"?", name, guess.best);
    return rp_fail(error, RP_INVALID, "no operation \"%s\"; \"rowpipe ops\" lists them", name);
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
    const bool done = daemon_find_or_start(&daemon, arguments->text[FLAG_CONNECT], error) &&
                      ask(daemon.connection, arguments->words[0], arguments->given[FLAG_JSON], error);
    daemon_close(&daemon);
    return done;
}

static const struct poptOption flags[] = {JSON_FLAG, CONNECT_FLAG, LAST_FLAGS};

const struct command ops_command = {
    .name = "ops",
    .usage = "[NAME] [FLAG]...",
    .summary = "List the operations, or describe one",
    .help = "Example:\n"
            "  rowpipe ops phasefit\n",
    .most_words = 1,
    .flags = flags,
    .run = list_operations,
};
