#include "client/cli/run/destinations.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "client/cli/formats/registry.h"
#include "common/text.h"

#define PLACEHOLDER "{}"

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool names_folder(const char *output)
{
    const size_t length = strlen(output);
    return length > 0 && strcmp(output, "-") != 0 && (output[length - 1] == '/' || is_folder(output));
}

static void cut_extension(char *name)
{
    char *dot = strrchr(name, '.');
    if (!dot || dot == name)
        return;
    const bool wraps_another = !strcasecmp(dot, ".gz");
    *dot = '\0';
    if (wraps_another && (dot = strrchr(name, '.')) && dot != name)
        *dot = '\0';
}

/* "day/a.npy.gz" is "a", "run.h5#/scan/z" is "run-scan-z", "b.tif[3]" is "b[3]", and a folder keeps its whole
 * name. */
static void name_input(const char *input, char name[PATH_MAX])
{
    char path[PATH_MAX], folder[PATH_MAX];
    snprintf(path, sizeof path, "%s", input);
    const char *choice = input + input_split(path);
    const bool whole = is_folder(path) && realpath(path, folder);
    snprintf(name, PATH_MAX, "%s", !strcmp(path, "-") ? "stdin" : basename(whole ? folder : path));
    if (!whole)
        cut_extension(name);
    if (*choice == '#')
        rp_append(name, PATH_MAX, "-%s", choice + 1 + (choice[1] == '/'));
    else
        rp_append(name, PATH_MAX, "%s", choice);
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '-';
}

/* Returns a path to free, or NULL. One that is cut short here is too long to open anyway. */
static char *fill_in(const char *output, const char *name)
{
    char path[2 * PATH_MAX] = "";
    const char *rest = output;
    for (const char *mark; (mark = strstr(rest, PLACEHOLDER)); rest = mark + strlen(PLACEHOLDER))
        rp_append(path, sizeof path, "%.*s%s", (int)(mark - rest), rest, name);
    rp_append(path, sizeof path, "%s", rest);
    if (names_folder(output))
        rp_append(path, sizeof path, "%s%s.npy", output[strlen(output) - 1] == '/' ? "" : "/", name);
    return strdup(path);
}

/* A file that the command will read, or write. */
struct path_use {
    char *place;
    const char *input;
    const char *output; /* NULL if it is the input itself */
    size_t number;
};

struct path_uses {
    struct path_use *all;
    size_t count;
};

static bool claim(struct path_uses *claims, const char *input, const char *output, struct rp_error *error)
{
    char path[PATH_MAX], place[PATH_MAX];
    snprintf(path, sizeof path, "%s", output ? output : input);
    if (!output)
        input_split(path);
    sink_place(path, place);
    claims->all[claims->count] = (struct path_use){strdup(place), input, output, claims->count};
    return claims->all[claims->count++].place || rp_out_of_memory(error);
}

static int compare_claims(const void *left, const void *right)
{
    const struct path_use *a = left, *b = right;
    const int order = strcmp(a->place, b->place);
    return order ? order : (a->number > b->number) - (a->number < b->number);
}

/* Outputs were claimed first, so they come first among the claims on one place. */
static bool find_collision(struct path_uses *claims, struct rp_error *error)
{
    qsort(claims->all, claims->count, sizeof *claims->all, compare_claims);
    for (size_t each = 1; each < claims->count; each++) {
        const struct path_use *first = &claims->all[each - 1], *second = &claims->all[each];
        if (!first->output || strcmp(first->place, second->place) != 0)
            continue;
        if (!second->output)
            return rp_fail(error, RP_INVALID, "the result of %s would overwrite %s, which this command reads",
                           first->input, second->input);
        if (first->input == second->input)
            return rp_fail(error, RP_INVALID, "two outputs both name %s", first->output);
        return rp_fail(error, RP_INVALID, "%s and %s would both be written to %s", first->input,
                       second->input, first->output);
    }
    return true;
}

static bool check_claims(const struct destinations *destinations, const struct arguments *arguments,
                         const char *const *inputs, size_t input_count, struct rp_error *error)
{
    const size_t outputs = arguments->output_count;
    struct path_uses claims = {
        calloc(destinations->count + input_count + arguments->with_count, sizeof *claims.all)};
    if (!claims.all)
        return rp_out_of_memory(error);
    bool sound = true;
    for (size_t each = 0; sound && each < destinations->count; each++)
        if (destinations->derived[each % outputs])
            sound = claim(&claims, inputs[each / outputs], destinations->paths[each], error);
    for (size_t each = 0; sound && each < input_count; each++)
        sound = claim(&claims, inputs[each], NULL, error);
    for (size_t each = 0; sound && each < arguments->with_count; each++)
        sound = claim(&claims, arguments->with[each].path, NULL, error);
    sound = sound && find_collision(&claims, error);
    for (size_t each = 0; each < claims.count; each++)
        free(claims.all[each].place);
    free(claims.all);
    return sound;
}

bool destinations_plan(struct destinations *destinations, const struct arguments *arguments,
                       const char *const *inputs, size_t input_count, struct rp_error *error)
{
    *destinations = (struct destinations){0};
    bool any_derived = false;
    for (size_t each = 0; each < arguments->output_count; each++) {
        const char *output = arguments->outputs[each];
        destinations->derived[each] = names_folder(output) || strstr(output, PLACEHOLDER);
        any_derived |= destinations->derived[each];
        if (input_count > 1 && !destinations->derived[each])
            return rp_fail(
                error, RP_INVALID,
                "%zu inputs cannot all be written to %s; give a folder, as in -o out/, or a pattern, "
                "as in -o 'out/{}.png'",
                input_count, output);
        if (!names_folder(output) && !format_to_write(output, error))
            return false;
    }

    if (!(destinations->paths =
              calloc(input_count * arguments->output_count + 1, sizeof *destinations->paths)))
        return rp_out_of_memory(error);
    for (size_t input = 0; input < input_count; input++) {
        char name[PATH_MAX];
        name_input(inputs[input], name);
        for (size_t each = 0; each < arguments->output_count; each++)
            if (!(destinations->paths[destinations->count++] = fill_in(arguments->outputs[each], name)))
                return rp_out_of_memory(error);
    }
    return !any_derived || check_claims(destinations, arguments, inputs, input_count, error);
}

void destinations_free(struct destinations *destinations)
{
    for (size_t each = 0; each < destinations->count; each++)
        free(destinations->paths[each]);
    free(destinations->paths);
}

bool make_folders_for(const char *path, struct rp_error *error)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        const struct file file = file_named(folder);
        const int cause = mkdir(folder, 0777) == 0 ? 0 : errno;
        if (cause && !is_folder(folder)) {
            errno = cause == EEXIST ? ENOTDIR : cause;
            return file_fail(&file, "make the folder", error);
        }
    }
    return true;
}
