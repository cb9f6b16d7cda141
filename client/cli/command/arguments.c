#include "client/cli/command/arguments.h"

#include <stdlib.h>
#include <string.h>

#include "client/cli/array/api_types.h"
#include "client/cli/formats/registry.h"
#include "common/text.h"

static bool take_flag(struct arguments *arguments, const struct command *command, enum flag flag,
                      struct rp_error *error)
{
    const struct poptOption *row = command->flags;
    while (row->val != (int)flag)
        row++;
    if (arguments->text[flag])
        return rp_fail(error, RP_INVALID, "--%s is given twice", row->longName);
    arguments->given[flag] = true;
    arguments->text[flag] = poptGetOptArg(arguments->context);
    if (flag_parse_value(arguments, flag, error))
        return true;
    rp_error_prefix(error, "--%s: ", row->longName);
    return false;
}

/* The value of a --flag=VALUE is left out, since someone will try --token=. */
static bool fail_flag(const struct command *command, const char *word, int cause, struct rp_error *error)
{
    char typed[80];
    snprintf(typed, sizeof typed, "%.*s", (int)strcspn(word, "="), word);
    if (!strcmp(typed, "--token"))
        return rp_fail(
            error, RP_INVALID,
            "no flag takes a token, which the process list would show; use --token-file or ROWPIPE_TOKEN");
    if (cause != POPT_ERROR_BADOPT)
        return rp_fail(error, RP_INVALID, "%s: %s", typed, poptStrerror(cause));
    struct rp_guess guess = {.word = typed + strspn(typed, "-")};
    for (const struct poptOption *row = command->flags; row->longName; row++)
        rp_guess_offer(&guess, row->longName);
    if (guess.best)
        return rp_fail(error, RP_INVALID, "%s has no flag %s; did you mean --%s?", command->name, typed,
                       guess.best);
    return rp_fail(error, RP_INVALID, "%s has no flag %s; see \"rowpipe %s --help\"", command->name, typed,
                   command->name);
}

static bool is_standard_input(const char *path)
{
    return path[0] == '-' && (!path[1] || path[1] == '#' || path[1] == '[');
}

static bool check_standard_input(const struct arguments *arguments, struct rp_error *error)
{
    unsigned readers = 0;
    for (size_t each = 0; each < arguments->word_count; each++)
        readers += is_standard_input(arguments->words[each]);
    for (size_t each = 0; each < arguments->with_count; each++)
        readers += is_standard_input(arguments->with[each].path);
    return readers <= 1 ||
           rp_fail(error, RP_INVALID, "only one of the input and the operands may be -, standard input");
}

static bool has_output(const struct arguments *arguments, const struct format *format)
{
    for (size_t each = 0; each < arguments->output_count; each++)
        if (format_to_write(arguments->outputs[each], &(struct rp_error){0}) == format)
            return true;
    return false;
}

static bool check_storage(const struct arguments *arguments, struct rp_error *error)
{
    const bool *given = arguments->given;
    if (given[FLAG_SAMPLE_RATE] && !has_output(arguments, &wav_format))
        return rp_fail(error, RP_INVALID, "--sample-rate is for a .wav output; add -o FILE.wav");
    if (given[FLAG_UNIT] && !has_output(arguments, &tiff_format) && !has_output(arguments, &hdf5_format))
        return rp_fail(error, RP_INVALID, "--unit is for TIFF and HDF5; add -o FILE.tif or -o FILE.h5");
    if (!given[FLAG_OUT_DTYPE])
        return true;
    if (!has_output(arguments, &tiff_format) && !has_output(arguments, &npy_format))
        return rp_fail(error, RP_INVALID, "--out-dtype is for TIFF and .npy; add -o FILE.tif or -o FILE.npy");
    return given[FLAG_LIMITS] ||
           rp_fail(error, RP_INVALID,
                   "--out-dtype needs --limits: min:max fills the integers' range, and 0:%d keeps the values",
                   arguments->storage.level_type == RP_U8 ? UINT8_MAX : UINT16_MAX);
}

static bool settle_picture(struct arguments *arguments, struct rp_error *error)
{
    struct picture_options *picture = &arguments->picture;
    const bool *given = arguments->given;
    picture->log = given[FLAG_LOG];
    picture->grey = given[FLAG_GREY];
    const char *scale_flag = given[FLAG_LIMITS] ? "limits" : picture->log ? "log" : NULL;
    const char *flag = scale_flag && !given[FLAG_OUT_DTYPE] ? scale_flag : picture->grey ? "grey" : NULL;
    if (flag && !has_output(arguments, &png_format))
        return rp_fail(error, RP_INVALID, "--%s is for a picture; add -o FILE.png", flag);
    if (picture->log && ((picture->low.kind == LIMIT_GIVEN && picture->low.value <= 0) ||
                         (picture->high.kind == LIMIT_GIVEN && picture->high.value <= 0)))
        return rp_fail(error, RP_INVALID, "with --log, --limits are still values, so they must be above 0");
    return true;
}

bool arguments_parse(struct arguments *arguments, const struct command *command, int argc, const char **argv,
                     struct rp_error *error)
{
    *arguments =
        (struct arguments){.axis.across = -1, .type = RP_F32, .shared_memory = true, .connections = 1};
    /* Told that there is no program's name, popt leaves all of the usage line to us. */
    poptContext context = poptGetContext(NULL, argc - 1, argv + 1, command->flags, POPT_CONTEXT_KEEP_FIRST);
    arguments->words = calloc((size_t)argc + 1, sizeof *arguments->words);
    if (!(arguments->context = context) || !arguments->words)
        return rp_out_of_memory(error);

    int flag;
    while ((flag = poptGetNextOpt(context)) > 0)
        if (!take_flag(arguments, command, (enum flag)flag, error))
            return false;
    if (flag < -1)
        return fail_flag(command, poptBadOption(context, POPT_BADOPTION_NOALIAS), flag, error);
    if (arguments->given[FLAG_HELP])
        return true;

    unsigned count = 0;
    for (const char *word; (word = poptGetArg(context)); arguments->words[count++] = word)
        if (count == command->most_words)
            return rp_fail(error, RP_INVALID, "unexpected \"%s\"; usage: rowpipe %s %s", word, command->name,
                           command->usage);
    if (count < command->least_words)
        return rp_fail(error, RP_INVALID, "too few arguments; usage: rowpipe %s %s", command->name,
                       command->usage);
    arguments->word_count = count;
    if (arguments->is_endless && (!command->takes_live_input || count > command->least_words))
        return rp_fail(error, RP_INVALID, "--shape may begin with N only in rowpipe run, with one input");
    if (arguments->given[FLAG_SHAPE] && arguments->given[FLAG_DTYPE])
        arguments->raw = array_of(arguments->type, &arguments->shape);
    return check_storage(arguments, error) && settle_picture(arguments, error) &&
           check_standard_input(arguments, error);
}

void arguments_free(struct arguments *arguments)
{
    for (int flag = 0; flag < FLAG_END; flag++)
        free(arguments->text[flag]);
    for (size_t each = 0; each < arguments->with_count; each++)
        free(arguments->with[each].name);
    for (size_t each = 0; each < arguments->output_count; each++)
        free(arguments->outputs[each]);
    free(arguments->addresses);
    free(arguments->words);
    poptFreeContext(arguments->context);
}

void arguments_print_help(const struct arguments *arguments, const struct command *command)
{
    char usage[256];
    snprintf(usage, sizeof usage, "rowpipe %s %s\n\n%s.\n", command->name, command->usage, command->summary);
    poptSetOtherOptionHelp(arguments->context, usage);
    poptPrintHelp(arguments->context, stdout, 0);
    printf("\n%s", command->help);
}

bool arguments_array(const struct arguments *arguments, rowpipe_array *array, struct rp_error *error)
{
    uint64_t bytes;
    *array = array_of(arguments->type, &arguments->shape);
    if (arguments->raw_encoding.part_type || arguments->raw_encoding.big_endian)
        return rp_fail(error, RP_INVALID, "--dtype %s is only for raw input", arguments->text[FLAG_DTYPE]);
    if (!arguments->given[FLAG_SHAPE])
        return rp_fail(error, RP_INVALID, "--shape is missing; give one such as 160000x128");
    return rp_shape_bytes(&arguments->shape, arguments->type, &bytes, error);
}

bool arguments_check_raw(const struct arguments *arguments, struct rp_error *error)
{
    const bool *given = arguments->given;
    uint64_t bytes;
    if (arguments->raw.type)
        return rp_shape_bytes(&arguments->shape, arguments->type, &bytes, error);
    if (given[FLAG_OFFSET])
        return rp_fail(error, RP_INVALID, "--offset is for raw input, which needs both --shape and --dtype");
    return !(given[FLAG_SHAPE] || given[FLAG_DTYPE]) ||
           rp_fail(error, RP_INVALID, "raw input needs both --shape and --dtype, and other files neither");
}

struct input_spec arguments_input(const struct arguments *arguments, const char *path)
{
    return (struct input_spec){
        .path = path,
        .raw = arguments->raw.type ? &arguments->raw : NULL,
        .raw_encoding = arguments->raw_encoding,
        .raw_is_endless = arguments->is_endless,
        .offset = arguments->offset,
        .raw_words = "--shape and --dtype",
        .limit = arguments->limit,
        .table = &arguments->table,
    };
}
