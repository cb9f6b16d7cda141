#include "daemon/base/config.h"

#include <argz.h>
#include <errno.h>
#include <ini.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <uv.h>

#include "common/array.h"
#include "common/text.h"
#include "common/util.h"
#include "daemon/base/log.h"
#include "daemon/base/shipped_presets.h"
#include "kernels/chain/plan.h"

struct config_key;
typedef bool parser(const struct config_key *key, const char *value, void *field, struct rp_error *error);

struct config_key {
    const char *name;
    size_t offset;
    parser *parse;
    const char *initial; /* NULL leaves the field zero */
    uint64_t lowest, highest;
    const char *choices;
};

static bool parse_count(const struct config_key *key, const char *value, void *field, struct rp_error *error)
{
    uint64_t *count = field;
    return (rp_parse_count(value, count) && *count >= key->lowest && *count <= key->highest) ||
           rp_fail(error, RP_INVALID, "it must be a whole number from %" PRIu64 " to %" PRIu64, key->lowest,
                   key->highest);
}

static bool parse_bytes(const struct config_key *key, const char *value, void *field, struct rp_error *error)
{
    uint64_t *bytes = field;
    return (rp_parse_bytes(value, bytes) && *bytes >= key->lowest && *bytes <= key->highest) ||
           rp_fail(error, RP_INVALID, "it must be a whole number of B, KiB, MiB, GiB or TiB, from %s to %s",
                   rp_bytes_text(key->lowest).text, rp_bytes_text(key->highest).text);
}

static bool parse_seconds(const struct config_key *key, const char *value, void *field,
                          struct rp_error *error)
{
    double seconds;
    if (!rp_parse_real(value, &seconds) || seconds < 0.001 || seconds > (double)key->highest)
        return rp_fail(error, RP_INVALID, "it must be a number of seconds from 0.001 to %" PRIu64,
                       key->highest);
    *(uint64_t *)field = (uint64_t)(seconds * 1000 + 0.001);
    return true;
}

static bool parse_choice(const struct config_key *key, const char *value, void *field, struct rp_error *error)
{
    return rp_parse_choice(value, key->choices, field) ||
           rp_fail(error, RP_INVALID, "it must be one of %s", key->choices);
}

static bool parse_text(const struct config_key *key, const char *value, void *field, struct rp_error *error)
{
    return snprintf(field, PATH_MAX, "%s", value) < PATH_MAX || rp_fail(error, RP_INVALID, "it is too long");
}

static bool parse_isa(const struct config_key *key, const char *value, void *field, struct rp_error *error)
{
    static const char *const names[] = {"auto", "avx512", "avx2", "baseline", "scalar"};
    unsigned choice;
    if (!parse_choice(key, value, &choice, error))
        return false;
    *(const char **)field = names[choice];
    return true;
}

static bool parse_device(const char *word, struct rp_device_choice *device)
{
    *device = (struct rp_device_choice){.kind = RP_DEVICE_CUDA};
    return strncasecmp(word, "cuda:", 5) == 0
               ? rp_parse_count(word + 5, &device->index) && device->index <= UINT16_MAX
               : rp_parse_choice(word, "auto|cpu|cuda", &device->kind);
}

static bool parse_devices(const struct config_key *key, const char *value, void *field,
                          struct rp_error *error)
{
    struct rp_device_choices *devices = field;
    devices->count = 0;
    for (const char *rest = value;; rest++) {
        if (devices->count == RP_MAX_DEVICES)
            return rp_fail(error, RP_INVALID, "there may be at most %d devices", RP_MAX_DEVICES);
        struct rp_device_choice *device = &devices->each[devices->count++];
        char word[16];
        int length = 0;
        if (sscanf(rest, " %15[^, ] %n", word, &length) != 1 || !parse_device(word, device))
            break;
        rest += length;
        if (device->kind == RP_DEVICE_AUTO && (*rest || devices->count > 1))
            break;
        if (!*rest)
            return true;
        if (*rest != ',')
            break;
    }
    return rp_fail(error, RP_INVALID,
                   "it must be auto, cpu, cuda or cuda:N, or a list such as cuda,cpu without auto");
}

static bool parse_listen(const struct config_key *key, const char *value, void *field, struct rp_error *error)
{
    struct rp_addresses *listen = field;
    if (listen->count == RP_MAX_LISTENERS)
        return rp_fail(error, RP_INVALID, "there may be at most %d listeners", RP_MAX_LISTENERS);
    return rp_address_parse(value, &listen->each[listen->count++], error);
}

#define FIELD(name) .offset = offsetof(struct rp_config, name)
#define TIB (RP_GIB << 10)

static const struct config_key keys[] = {
    {"daemon.listen", FIELD(listen), parse_listen},
    {"daemon.device", FIELD(devices), parse_devices, "auto"},
    {"daemon.io_threads", FIELD(io_threads), parse_count, "0", 0, 256},
    {"daemon.log_level", FIELD(log_level), parse_choice, "info", .choices = RP_LEVEL_NAMES},
    {"daemon.log_format", FIELD(log_json), parse_choice, "text", .choices = "text|json"},
    {"daemon.drain", FIELD(drain_ms), parse_seconds, "10", 0, 1000000},
    {"access.socket_group", FIELD(socket_group), parse_text},
    {"access.token_file", FIELD(token_file), parse_text},
    {"access.allow_unencrypted_beyond_loopback", FIELD(allow_unencrypted), parse_choice, "no",
     .choices = "no|yes"},
    {"tls.certificate", FIELD(certificate), parse_text},
    {"tls.key", FIELD(key), parse_text},
    {"http.body", FIELD(http_body), parse_bytes, "2GiB", RP_KIB, TIB},
    {"http.result", FIELD(http_result), parse_bytes, "2GiB", RP_KIB, TIB},
    {"http.spool", FIELD(http_spool), parse_bytes, "4GiB", RP_KIB, TIB},
    {"http.jobs", FIELD(http_jobs), parse_count, "128", 1, 4096},
    {"engine.pool", FIELD(pool), parse_bytes, "256MiB", RP_MIB, TIB},
    {"engine.overflow", FIELD(overflow), parse_bytes, "0", 0, TIB},
    {"engine.chunk", FIELD(chunk), parse_bytes, "4MiB", 1, RP_GIB},
    {"engine.watchdog", FIELD(watchdog_ms), parse_seconds, "120", 0, 1000000},
    {"cpu.threads", FIELD(cpu_threads), parse_count, "0", 0, 1024},
    {"cpu.memory", FIELD(cpu_memory), parse_bytes, "0", 0, 1024 * TIB},
    {"cpu.isa", FIELD(cpu_isa), parse_isa, "auto", .choices = "auto|avx512|avx2|baseline|scalar"},
    {"cuda.streams", FIELD(cuda_streams), parse_count, "3", 1, 16},
    {"cuda.memory", FIELD(cuda_memory), parse_bytes, "0", 0, TIB},
    {"cuda.shared_memory", FIELD(cuda_shared_memory), parse_bytes, "1MiB", 48 * RP_KIB, RP_MIB},
    {"cuda.compile", FIELD(cuda_compile), parse_choice, "busy", .choices = "never|busy|first"},
    {"cuda.fused", FIELD(cuda_fused), parse_choice, "yes", .choices = "no|yes"},
    {"limits.dimensions", FIELD(limits.dimensions), parse_count, "8", 1, RP_MAX_DIMENSIONS},
    {"limits.steps", FIELD(limits.steps), parse_count, "64", 1, 256},
    {"limits.chain", FIELD(limits.chain), parse_bytes, "16KiB", 1, 128 * RP_KIB},
    {"limits.message", FIELD(limits.message), parse_bytes, "64KiB", RP_KIB, 256 * RP_KIB},
    {"limits.taps", FIELD(limits.taps), parse_count, "64", 1, RP_MAX_TAPS},
    {"limits.escape", FIELD(limits.escape), parse_count, "4294967296", 1, UINT64_C(1) << 48},
    {"limits.operands", FIELD(limits.operands), parse_bytes, "256MiB", 0, TIB},
    {"limits.operand_memory", FIELD(limits.operand_memory), parse_bytes, "1GiB", 0, TIB},
    {"limits.volumes", FIELD(limits.volumes), parse_bytes, "0", 0, 1024 * TIB},
    {"limits.kept", FIELD(limits.kept), parse_count, "64", 0, RP_MAX_KEPT},
    {"limits.regions", FIELD(limits.regions), parse_count, "64", 0, 4096},
    {"limits.pinned", FIELD(limits.pinned), parse_bytes, "16GiB", 0, 1024 * TIB},
    {"limits.connections", FIELD(limits.connections), parse_count, "1024", 1, 1000000},
    {"limits.jobs", FIELD(limits.jobs), parse_count, "256", 1, 4096},
    {"limits.hello", FIELD(limits.hello_ms), parse_seconds, "5", 0, 1000000},
    {"limits.stall", FIELD(limits.stall_ms), parse_seconds, "30", 0, 1000000},
};

static bool set_preset(struct rp_config *config, const char *name, const char *chain, struct rp_error *error)
{
    if (rp_presets_add(&config->presets, name, chain, error))
        return true;
    rp_error_prefix(error, "presets.%.80s: ", name);
    return false;
}

static bool record(struct rp_config *config, const struct config_key *key, const char *value,
                   struct rp_error *error)
{
    return key->parse == parse_listen ||
           (argz_add(&config->given, &config->given_bytes, key->name) == 0 &&
            argz_add(&config->given, &config->given_bytes, value) == 0) ||
           rp_out_of_memory(error);
}

bool rp_config_set(struct rp_config *config, const char *name, const char *value, struct rp_error *error)
{
    if (!strncasecmp(name, "presets.", strlen("presets.")))
        return set_preset(config, strchr(name, '.') + 1, value, error);
    struct rp_guess guess = {.word = name};
    for (const struct config_key *key = keys; key < keys + RP_COUNT(keys); key++) {
        if (strcasecmp(name, key->name) != 0) {
            rp_guess_offer(&guess, key->name);
        } else if (key->parse(key, value, (char *)config + key->offset, error)) {
            return record(config, key, value, error);
        } else {
            rp_error_prefix(error, "%s cannot be \"%.120s\": ", key->name, value);
            return false;
        }
    }
    if (guess.best)
        return rp_fail(error, RP_INVALID, "no setting \"%s\"; did you mean \"%s\"?", name, guess.best);
    return rp_fail(error, RP_INVALID, "no setting \"%.120s\"", name);
}

struct ini_reading {
    struct rp_config *config;
    struct rp_error *error;
    FILE *file;
    int line, refused_line;
};

/* inih would take an indented line for more of the value before it, and the end of a long line for another.
 */
static char *read_line(char *line, int size, void *context)
{
    struct ini_reading *reading = context;
    reading->line++;
    if (reading->refused_line || fscanf(reading->file, "%*[ \t]") == EOF || !fgets(line, size, reading->file))
        return NULL;
    if (strchr(line, '\n') || feof(reading->file))
        return line;
    rp_error_set(reading->error, RP_INVALID, "a line may have at most %d bytes", size - 2);
    reading->refused_line = reading->line;
    return NULL;
}

static int take_setting(void *context, const char *section, const char *key, const char *value)
{
    struct ini_reading *reading = context;
    char name[128];
    snprintf(name, sizeof name, "%s%s%s", section, *section ? "." : "", key);
    if (!rp_config_set(reading->config, name, value, reading->error))
        reading->refused_line = reading->line;
    return !reading->refused_line;
}

/* Closes the file, which is NULL if it could not be opened. */
static bool read_file(struct rp_config *config, FILE *file, const char *path, struct rp_error *error)
{
    struct ini_reading reading = {.config = config, .error = error, .file = file};
    if (!reading.file)
        return rp_fail(error, RP_INVALID, "%s: %s", path, strerror(errno));
    const int unparsed_line = ini_parse_stream(read_line, &reading, take_setting, &reading);
    const int bad_line = unparsed_line ? unparsed_line : reading.refused_line;
    const int read_error = ferror(reading.file) ? errno : 0;
    fclose(reading.file);

    if (read_error)
        return rp_fail(error, RP_INVALID, "%s: %s", path, strerror(read_error));
    if (!bad_line)
        return true;
    if (bad_line != reading.refused_line)
        rp_error_set(error, RP_INVALID, "expected [SECTION] or KEY = VALUE");
    rp_error_prefix(error, "%s:%d: ", path, bad_line);
    return false;
}

bool rp_config_read(struct rp_config *config, const char *path, struct rp_error *error)
{
    return read_file(config, fopen(path, "re"), path, error);
}

bool rp_config_init(struct rp_config *config, struct rp_error *error)
{
    memset(config, 0, sizeof *config);
    for (const struct config_key *key = keys; key < keys + RP_COUNT(keys); key++)
        if (key->initial && !key->parse(key, key->initial, (char *)config + key->offset, error))
            return false;
    char shipped[] = RP_SHIPPED_PRESETS;
    return read_file(config, fmemopen(shipped, strlen(shipped), "r"), "config/presets.ini", error);
}

void rp_config_destroy(struct rp_config *config)
{
    rp_presets_clear(&config->presets);
    free(config->given);
}

uint64_t rp_config_chunk_bytes(const struct rp_config *config)
{
    return rp_min(config->chunk, config->pool / 8);
}

uint64_t rp_config_overflow_bytes(const struct rp_config *config)
{
    const uint64_t total = uv_get_total_memory(), allowed = uv_get_constrained_memory();
    return config->overflow ? config->overflow
                            : rp_min(4 * RP_GIB, rp_min(total, allowed ? allowed : total) / 4);
}
