#include "common/npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"

enum {
    WORD_SIZE = 48,
    ALIGNMENT = 64, /* of the first sample */
};

/* NumPy's letters and C names. Those of the form "f4" and "float32" come from the table of types. */
static const struct {
    enum rp_type type;
    const char *names[8];
} aliases[] = {
    {RP_BOOL, {"?", "bool_"}},
    {RP_I8, {"b", "byte"}},
    {RP_U8, {"B", "ubyte"}},
    {RP_I16, {"h", "short"}},
    {RP_U16, {"H", "ushort"}},
    {RP_I32, {"i", "intc"}},
    {RP_U32, {"I", "uintc"}},
    {RP_I64, {"l", "q", "p", "int", "int_", "intp", "long", "longlong"}},
    {RP_U64, {"L", "Q", "P", "uint", "uintp", "ulong", "ulonglong"}},
    {RP_F16, {"e", "half"}},
    {RP_F32, {"f", "single"}},
    {RP_F64, {"d", "float", "double"}},
    {RP_C64, {"F", "csingle"}},
    {RP_C128, {"D", "complex", "cdouble"}},
};

static bool is_spelling_of(const char *name, size_t alias)
{
    const struct rp_type_info *info = rp_type_info(aliases[alias].type);
    char code[16];
    snprintf(code, sizeof code, "%c%u", info->kind, info->size);
    for (size_t each = 0; each < RP_COUNT(aliases[alias].names) && aliases[alias].names[each]; each++)
        if (!strcmp(name, aliases[alias].names[each]))
            return true;
    return !strcmp(name, code) || !strcmp(name, info->numpy_name);
}

static const char *what_it_holds(const char *name)
{
    if (name[0] == 'O' || !strcmp(name, "object"))
        return "an array of Python objects";
    if (name[0] == 'S' || name[0] == 'U' || name[0] == 'a')
        return "an array of strings";
    if (name[0] == 'M' || name[0] == 'm')
        return "an array of dates or times";
    if (name[0] == 'V' || strchr(name, ','))
        return "a structured array";
    if (!strcmp(name, "f16") || !strcmp(name, "c32") || !strcmp(name, "g") || !strcmp(name, "G"))
        return "an array of long doubles";
    return "an array of an unknown type";
}

static bool parse_type(const char *descr, struct rp_npy_header *header, struct rp_error *error)
{
    const char *name = descr + (descr[0] && strchr("<>=|", descr[0]));
    header->big_endian = descr[0] == '>';
    for (size_t alias = 0; alias < RP_COUNT(aliases); alias++) {
        if (is_spelling_of(name, alias)) {
            header->type = aliases[alias].type;
            return true;
        }
    }
    header->unreadable = what_it_holds(name);
    return rp_fail(error, RP_INVALID, "it holds %s ('%s'), which rowpipe cannot compute on",
                   header->unreadable, descr);
}

static void skip_blanks(const char **at)
{
    while (isspace((unsigned char)**at) || **at == '#')
        *at += **at == '#' ? strcspn(*at, "\n") : 1;
}

/* Each `take` moves past its token if that comes next. */
static bool take(const char **at, const char *token)
{
    skip_blanks(at);
    const bool found = !strncmp(*at, token, strlen(token));
    *at += found ? strlen(token) : 0;
    return found;
}

static bool take_string(const char **at, char word[WORD_SIZE])
{
    skip_blanks(at);
    const char *quote = *at + (**at && strchr("uUrR", **at));
    const char *end = *quote == '\'' || *quote == '"' ? strchr(quote + 1, *quote) : NULL;
    if (!end)
        return false;
    snprintf(word, WORD_SIZE, "%.*s", (int)(end - quote - 1), quote + 1);
    *at = end + 1;
    return true;
}

/* Any of Python's integers: 1_000, 0x10, and Python 2's 2L. Too large a one becomes the largest. */
static bool take_count(const char **at, uint64_t *count)
{
    take(at, "+");
    if (!isdigit((unsigned char)**at))
        return false;
    const int prefix = **at == '0' ? tolower((unsigned char)(*at)[1]) : 0;
    const int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
    *at += base == 10 ? 0 : 2;

    char digits[80], *end;
    size_t length = 0;
    for (; (isxdigit((unsigned char)**at) || **at == '_') && length < sizeof digits - 1; ++*at)
        if (**at != '_')
            digits[length++] = **at;
    digits[length] = '\0';
    *count = strtoull(digits, &end, base);
    take(at, "L");
    return length > 0 && !*end;
}

static bool expected(const char *what, const char *at, struct rp_error *error)
{
    return rp_fail(error, RP_INVALID, "its header is damaged: expected %s at \"%.*s\"", what,
                   (int)rp_min(strcspn(at, "\n"), 20), at);
}

static bool parse_shape(const char **at, struct rp_npy_header *header, struct rp_error *error)
{
    struct rp_shape *shape = &header->shape;
    if (!take(at, "("))
        return expected("a tuple", *at, error);
    shape->rank = 0;
    for (bool more = true; !take(at, ")"); more = take(at, ",")) {
        uint64_t extent;
        if (!more || !take_count(at, &extent))
            return expected(more ? "the length of an axis" : "a comma", *at, error);
        if (shape->rank == RP_MAX_DIMENSIONS) {
            header->unreadable = "an array of too many dimensions";
            return rp_fail(error, RP_LIMIT, "it has more dimensions than the limit of %d", RP_MAX_DIMENSIONS);
        }
        shape->extents[shape->rank++] = extent;
    }
    return true;
}

enum header_key { DESCR, FORTRAN_ORDER, SHAPE, KEY_COUNT };

static bool parse_value(const char **at, enum header_key key, struct rp_npy_header *header,
                        struct rp_error *error)
{
    if (key == SHAPE)
        return parse_shape(at, header, error);
    if (key == FORTRAN_ORDER) {
        header->fortran = take(at, "True");
        return header->fortran || take(at, "False") || expected("True or False", *at, error);
    }
    char descr[WORD_SIZE];
    if (take(at, "[") || take(at, "(")) {
        header->unreadable = "a structured array";
        return rp_fail(error, RP_INVALID,
                       "it holds a structured array; save the field that you want by itself");
    }
    return take_string(at, descr) ? parse_type(descr, header, error) : expected("a type", *at, error);
}

static bool parse_dictionary(const char *text, struct rp_npy_header *header, struct rp_error *error)
{
    static const char *const keys[KEY_COUNT] = {"descr", "fortran_order", "shape"};
    bool seen[KEY_COUNT] = {false};
    const char *at = text;
    if (!take(&at, "{"))
        return expected("a dictionary", at, error);

    for (bool more = true; !take(&at, "}"); more = take(&at, ",")) {
        char word[WORD_SIZE];
        if (!more || !take_string(&at, word) || !take(&at, ":"))
            return expected(more ? "a key" : "a comma", at, error);
        enum header_key key = DESCR;
        while (key < KEY_COUNT && strcmp(word, keys[key]) != 0)
            key++;
        if (key == KEY_COUNT)
            return rp_fail(error, RP_INVALID, "its header has an unknown key, '%s'", word);
        if (!parse_value(&at, key, header, error))
            return false;
        seen[key] = true;
    }
    for (enum header_key key = DESCR; key < KEY_COUNT; key++)
        if (!seen[key])
            return rp_fail(error, RP_INVALID, "its header has no '%s'", keys[key]);
    skip_blanks(&at);
    return !*at || expected("its end", at, error);
}

struct npy_source {
    rp_npy_input *read;
    void *from;
    const char *name;
};

static bool read_part(const struct npy_source *input, void *data, size_t size, struct rp_error *error)
{
    size_t got;
    return input->read(input->from, data, size, &got, error) &&
           (got == size || rp_fail(error, RP_INVALID, "%s is cut off in its header", input->name));
}

bool rp_npy_read(rp_npy_input *read, void *from, const char *name, struct rp_npy_header *header,
                 struct rp_error *error)
{
    const struct npy_source input = {read, from, name};
    *header = (struct rp_npy_header){0};
    uint8_t prefix[RP_NPY_MAGIC_SIZE + 2];
    if (!read_part(&input, prefix, sizeof prefix, error))
        return false;
    if (memcmp(prefix, RP_NPY_MAGIC, RP_NPY_MAGIC_SIZE) != 0)
        return rp_fail(error, RP_INVALID, "%s is damaged: it does not begin as a .npy file does", name);
    const unsigned major = prefix[RP_NPY_MAGIC_SIZE], minor = prefix[RP_NPY_MAGIC_SIZE + 1];
    if (major < 1 || major > 3 || minor != 0)
        return rp_fail(error, RP_INVALID, "%s is .npy version %u.%u; the known ones are 1.0, 2.0 and 3.0",
                       name, major, minor);

    uint32_t length = 0; /* little-endian, like every machine that the wire allows */
    if (!read_part(&input, &length, major == 1 ? 2 : 4, error))
        return false;
    if (length > RP_NPY_LONGEST_TEXT)
        return rp_fail(error, RP_LIMIT, "%s claims a header of %" PRIu32 " bytes; the limit is %d", name,
                       length, RP_NPY_LONGEST_TEXT);
    char text[RP_NPY_LONGEST_TEXT + 1];
    if (!read_part(&input, text, length, error))
        return false;
    text[length] = '\0';
    if (parse_dictionary(text, header, error))
        return true;
    rp_error_prefix(error, "%s: ", name);
    return false;
}

size_t rp_npy_format(const struct rp_npy_header *header, char out[RP_NPY_LONGEST_WRITTEN])
{
    const struct rp_type_info *type = rp_type_info(header->type);
    struct rp_shape_text tuple = rp_shape_text(&header->shape);
    if (header->shape.rank == 1)
        snprintf(tuple.text, sizeof tuple.text, "(%" PRIu64 ",)", header->shape.extents[0]);

    enum { LENGTH_AT = RP_NPY_MAGIC_SIZE + 2, TEXT_AT = LENGTH_AT + 2 };
    const char *byte_order = type->size == 1 ? "|" : header->big_endian ? ">" : "<";
    const size_t text_end =
        TEXT_AT + (size_t)snprintf(out + TEXT_AT, RP_NPY_LONGEST_WRITTEN - TEXT_AT,
                                   "{'descr': '%s%c%u', 'fortran_order': %s, 'shape': %s, }", byte_order,
                                   type->kind, type->size, header->fortran ? "True" : "False", tuple.text);
    const size_t size = rp_round_up(text_end + 1, ALIGNMENT);
    memcpy(out, RP_NPY_MAGIC "\x01", LENGTH_AT);
    memcpy(out + LENGTH_AT, &(uint16_t){size - TEXT_AT}, sizeof(uint16_t));
    memset(out + text_end, ' ', size - text_end);
    out[size - 1] = '\n';
    return size;
}
