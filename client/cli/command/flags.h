/* The flags, and the values that they give. A flag means the same in every command that takes it. */
#pragma once

#include <popt.h>

#include "client/cli/formats/reader.h"
#include "client/lib/rowpipe.h"
#include "common/items.h"

enum { MOST_OUTPUTS = 16 };

enum flag {
    FLAG_ARC = 1,
    FLAG_AXIS,
    FLAG_CA_FILE,
    FLAG_CENTER,
    FLAG_COLUMNS,
    FLAG_CONNECT,
    FLAG_CONNECTIONS,
    FLAG_COORDS,
    FLAG_DEADLINE,
    FLAG_DECIMAL,
    FLAG_DELAYS,
    FLAG_DRIFT,
    FLAG_DTYPE,
    FLAG_EMPTY_ROWS,
    FLAG_GREY,
    FLAG_HELP,
    FLAG_JOBS,
    FLAG_JSON,
    FLAG_LIMIT,
    FLAG_LIMITS,
    FLAG_LINES,
    FLAG_LOG,
    FLAG_OFFSET,
    FLAG_OUT_DTYPE,
    FLAG_OUTPUT,
    FLAG_PRECISION,
    FLAG_RATE,
    FLAG_ROW,
    FLAG_SAMPLE_RATE,
    FLAG_SDD,
    FLAG_SECOND_BURST,
    FLAG_SECONDS,
    FLAG_SEED,
    FLAG_SEPARATOR,
    FLAG_SHAPE,
    FLAG_SKIP_LINES,
    FLAG_SOD,
    FLAG_STRIPES,
    FLAG_TOKEN_FILE,
    FLAG_TRANSPORT,
    FLAG_UNIT,
    FLAG_WITH,
    FLAG_END,
};

/* Rows for a command's table of flags. */
/* clang-format off */
#define VALUE_FLAG(flag, name, value, help) {name, '\0', POPT_ARG_STRING, NULL, flag, help, value}
#define SWITCH_FLAG(flag, name, help) {name, '\0', POPT_ARG_NONE, NULL, flag, help, NULL}
#define AXIS_FLAG VALUE_FLAG(FLAG_AXIS, "axis", "[DOWN,]ACROSS", "the axis that rows run along, or the two of planes (default: -1, the last, or the last two if the chain needs planes)")
#define DAEMON_FLAGS VALUE_FLAG(FLAG_CONNECT, "connect", "ADDRESS", "unix:PATH, tcp:HOST:PORT or tls:HOST:PORT; may be repeated (default: $ROWPIPE_ADDRESS)"), \
                     VALUE_FLAG(FLAG_TOKEN_FILE, "token-file", "FILE", "holds the daemon's token (default: the token in $ROWPIPE_TOKEN)"), \
                     VALUE_FLAG(FLAG_CA_FILE, "ca-file", "FILE", "the authorities to trust over TLS (default: $ROWPIPE_CA_FILE, or the system's)")
#define DEADLINE_FLAG VALUE_FLAG(FLAG_DEADLINE, "deadline", "SECONDS", "fail a job that takes longer, retries included")
#define STRIPES_FLAG VALUE_FLAG(FLAG_STRIPES, "stripes", "N", "the most sockets or threads to spread a large job over (default: half the cores, up to 8)")
#define PRECISION_FLAG VALUE_FLAG(FLAG_PRECISION, "precision", "f32|f64", "what to compute in (default: by the input's type)")
#define LIMIT_FLAG VALUE_FLAG(FLAG_LIMIT, "limit", "SIZE", "the largest array that is compressed or must be read whole (default: 4GiB)")
#define INPUT_FLAGS VALUE_FLAG(FLAG_SHAPE, "shape", "AxBx...", "the shape of raw input, in C order"), \
                    VALUE_FLAG(FLAG_DTYPE, "dtype", "TYPE", "the type of raw input: u8, i16, f32, c64, ci16, ...; big-endian as i16be"), \
                    VALUE_FLAG(FLAG_OFFSET, "offset", "BYTES", "a header to skip in raw input"), \
                    VALUE_FLAG(FLAG_SEPARATOR, "separator", "MARK", "between a text table's cells: , ; | tab or space (default: by the text)"), \
                    VALUE_FLAG(FLAG_DECIMAL, "decimal", "MARK", "a text table's decimal mark: . or , (default: by the text)"), \
                    VALUE_FLAG(FLAG_SKIP_LINES, "skip-lines", "N", "lines to leave out at the top of a text table"), \
                    VALUE_FLAG(FLAG_LINES, "lines", "RANGE", "the lines that hold a text table, from 1: 9-40, 9- or 9"), \
                    VALUE_FLAG(FLAG_COLUMNS, "columns", "LIST", "a text table's columns to read, from 1: 3, 2-5, 2- or 1,3-5"), \
                    VALUE_FLAG(FLAG_EMPTY_ROWS, "empty-rows", "skip|nan", "what an empty row among a text table's numbers is"), \
                    LIMIT_FLAG
#define WITH_FLAG VALUE_FLAG(FLAG_WITH, "with", "NAME=FILE", "an operand, which the chain names as @NAME; may be repeated")
#define OUTPUT_FLAG {"output", 'o', POPT_ARG_STRING, NULL, FLAG_OUTPUT, "a file to write, in its extension's format; - is standard output; may be repeated", "FILE"}
#define PICTURE_FLAGS VALUE_FLAG(FLAG_LIMITS, "limits", "LOW:HIGH", "the values at the ends of a picture's scale: numbers, min and max, or left out"), \
                      SWITCH_FLAG(FLAG_LOG, "log", "draw on a logarithmic scale"), \
                      SWITCH_FLAG(FLAG_GREY, "grey", "draw in greys")
#define STORAGE_FLAGS VALUE_FLAG(FLAG_OUT_DTYPE, "out-dtype", "u8|u16", "write .tif and .npy as integers, with --limits at the ends of their range"), \
                      VALUE_FLAG(FLAG_SAMPLE_RATE, "sample-rate", "HZ", "the sample rate of a .wav output (default: by the result's coordinates)"), \
                      VALUE_FLAG(FLAG_UNIT, "unit", "nm|um|mm|cm|m", "the unit of pixel= in fbp or fdk, for a .tif or .h5 output to record")
#define COORDS_FLAG SWITCH_FLAG(FLAG_COORDS, "coords", "take coordinates from the input: a WAV, or rowpipe's own .mat or .h5")
#define JSON_FLAG SWITCH_FLAG(FLAG_JSON, "json", "print JSON")
#define LAST_FLAGS {"help", 'h', POPT_ARG_NONE, NULL, FLAG_HELP, "show this help", NULL}, POPT_TABLEEND
/* clang-format on */

/* One --with NAME=FILE, or NAME:TYPE:SHAPE=FILE. */
struct with {
    char *name; /* owns the path too */
    const char *path;
    rowpipe_array raw; /* with no type, unless the file is raw */
    struct raw_encoding raw_encoding;
};

/* What a user may say of a generated scan. */
struct phantom_options {
    double sod, sdd; /* 0 for a parallel beam */
    double arc;      /* in degrees; 0 for the default of `fbp` or `fdk` */
    bool has_center;
    double center;
};

struct arguments {
    poptContext context;
    const char **words; /* what is not a flag, and then NULL */
    size_t word_count;
    bool given[FLAG_END];
    char *text[FLAG_END]; /* as typed */

    /* The values, or their defaults. */
    struct rp_axis_choice axis;
    struct rp_shape shape;
    bool is_endless; /* the shape begins with N */
    enum rp_type type;
    rowpipe_precision precision;
    bool shared_memory;
    uint64_t connections, stripes, jobs, seed, limit, offset;
    rowpipe_array raw; /* from --shape and --dtype, if both were given */
    struct raw_encoding raw_encoding;
    struct table_options table;
    struct column_gap column_gaps[MOST_COLUMN_GAPS + 1];
    struct storage_options storage;
    struct picture_options picture;
    int64_t row[RP_MAX_DIMENSIONS];
    size_t row_index_count;
    double rate, seconds, drift, second_burst;
    struct phantom_options phantom;
    unsigned deadline_ms;
    struct with with[ROWPIPE_MAX_OPERANDS];
    size_t with_count;
    char *outputs[MOST_OUTPUTS];
    size_t output_count;
    char *addresses; /* those of every --connect, with commas between them */
};

/* Turns the flag's text, which is in `arguments` already, into its value there. */
bool flag_parse_value(struct arguments *arguments, enum flag flag, struct rp_error *error);
