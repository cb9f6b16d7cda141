#include "client/cli/formats/table/text.h"

#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"

static bool is_utf16(const struct source *source)
{
    return source->head_size >= 2 &&
           (!memcmp(source->head, "\xff\xfe", 2) || !memcmp(source->head, "\xfe\xff", 2));
}

/* Text has no control characters but those of layout. Numbers are ASCII, so any encoding that extends it
 * does. Zeros may pad a header, if there is also a whole line without them. */
bool text_recognise(const struct source *source)
{
    bool has_zero = false, has_plain_line = false;
    for (size_t at = 0, plain = 0, line_start = 0; at < source->head_size; at++) {
        const uint8_t byte = source->head[at];
        if (byte && byte < ' ' && !strchr("\t\n\f\r\x1a", byte))
            return is_utf16(source);
        has_zero |= !byte;
        if (byte == '\n' || byte == '\r') {
            has_plain_line |= plain > 1 && plain == at - line_start;
            line_start = at + 1;
            plain = 0;
        } else {
            plain += byte != 0;
        }
    }
    return source->head_size > 0 && (!has_zero || has_plain_line || is_utf16(source));
}

static bool read_whole(struct reader *reader, char **text, size_t *size, struct rp_error *error)
{
    struct source *source = &reader->source;
    uint64_t needed = source->seekable ? source->size : 0;
    for (*size = 0; reader_check_limit(reader, needed, TEXT_IS_READ_WHOLE, error); needed = *size) {
        /* One byte past the limit shows that a pipe holds too much. */
        const size_t room = rp_min(rp_max(needed, 2 * *size + 64 * RP_KIB), reader->limit) + 1;
        char *larger = realloc(*text, room + 1);
        if (!larger)
            return rp_out_of_memory(error);
        *text = larger;
        size_t got;
        if (!source_read(source, *text + *size, room - *size, &got, error))
            return false;
        *size += got;
        (*text)[*size] = '\0';
        if (*size < room)
            return true;
    }
    return false;
}

/* Excel's "Unicode Text", and what PowerShell writes. */
static bool decode_utf16(const struct source *source, char **text, size_t *size, struct rp_error *error)
{
    size_t left = *size, room = *size / 2 * 3;
    char *decoded = malloc(room + 1), *in = *text, *out = decoded;
    if (!decoded)
        return rp_out_of_memory(error);
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter != -1) {
        iconv(converter, &in, &left, &out, &room);
        iconv_close(converter);
    }
    const size_t used = *size - left;
    *out = '\0';
    free(*text);
    *text = decoded;
    *size = (size_t)(out - decoded);
    return left == 0 || rp_fail(error, RP_INVALID, "%s cannot be read as UTF-16 from byte %zu on",
                                source->file.name, used);
}

bool text_load(struct reader *reader, char **text, size_t *size, struct rp_error *error)
{
    return read_whole(reader, text, size, error) &&
           (!is_utf16(&reader->source) || decode_utf16(&reader->source, text, size, error));
}
