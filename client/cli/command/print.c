#include "client/cli/command/print.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

#include "client/cli/array/api_types.h"
#include "common/util.h"

enum { PAGE_WIDTH = 79 };

static bool is_printable(wchar_t letter)
{
    const bool reorders_text =
        (letter >= 0x202a && letter <= 0x202e) || (letter >= 0x2066 && letter <= 0x2069);
    return iswprint((wint_t)letter) && !reorders_text;
}

/* Returns a copy to free, or NULL. */
static char *escape(const char *text)
{
    size_t left = strlen(text);
    char *copy = malloc(left * strlen("\\xNN") + 1), *out = copy;
    if (!copy)
        return NULL;
    for (size_t size; left > 0; text += size, left -= size) {
        wchar_t letter;
        size = mbrtowc(&letter, text, left, &(mbstate_t){0});
        if (size <= left && is_printable(letter)) {
            out = mempcpy(out, text, size);
        } else {
            out += sprintf(out, "\\x%02x", (unsigned char)*text);
            size = 1;
        }
    }
    *out = '\0';
    return copy;
}

void print_progress(const char *format, ...)
{
    if (!isatty(STDERR_FILENO))
        return;
    char line[PAGE_WIDTH + 1]; /* one that wrapped could not be written over */
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, window.ws_col ? rp_min(window.ws_col, sizeof line) : sizeof line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\r%s\033[K", line);
}

void print_progress_end(void)
{
    print_progress("%s", "");
}

void print_line(FILE *stream, const char *format, ...)
{
    char *line;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&line, format, arguments) < 0)
        line = NULL;
    va_end(arguments);
    char *escaped = line ? escape(line) : NULL;
    fprintf(stream, "%s\n", escaped ? escaped : "(out of memory)");
    free(escaped);
    free(line);
}

void print_paragraph(FILE *stream, int indent, const char *text)
{
    const size_t room = (size_t)(PAGE_WIDTH - indent);
    while (*(text += strspn(text, " "))) {
        size_t length = strlen(text);
        if (length > room) {
            const char *space = memrchr(text, ' ', room + 1);
            length = space ? (size_t)(space - text) : strcspn(text, " ");
        }
        print_line(stream, "%*s%.*s", indent, "", (int)length, text);
        text += length;
    }
}

double without_nan_sign(double number)
{
    return isnan(number) ? NAN : number;
}

void print_notes(const struct rp_notes *notes)
{
    for (size_t each = 0; each < notes->count; each++)
        print_line(stderr, "%s", notes->lines[each]);
}

bool print_json(FILE *stream, json_t *value, struct rp_error *error)
{
    char *text = value ? json_dumps(value, JSON_ENSURE_ASCII) : NULL;
    json_decref(value);
    if (!text)
        return rp_out_of_memory(error);
    fprintf(stream, "%s\n", text);
    free(text);
    return true;
}

json_t *json_text(const char *text)
{
    json_t *value = json_string(text);
    if (!value) {
        char *escaped = escape(text);
        value = json_string(escaped);
        free(escaped);
    }
    return value;
}

json_t *json_texts(const char *const *texts, size_t count)
{
    json_t *list = json_array();
    for (size_t each = 0; each < count; each++)
        json_array_append_new(list, json_text(texts[each]));
    return list;
}

json_t *json_notes(const struct rp_notes *notes)
{
    json_t *list = json_array();
    for (size_t each = 0; each < notes->count; each++)
        json_array_append_new(list, json_text(notes->lines[each]));
    return json_pack("{so}", "notes", list);
}

json_t *json_number(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}

json_t *json_describe(const rowpipe_array *array)
{
    json_t *shape = json_array();
    for (unsigned axis = 0; axis < array->rank; axis++)
        json_array_append_new(shape, json_integer((json_int_t)array->shape[axis]));
    return json_pack("{so ss}", "shape", shape, "dtype", rp_type_info(type_of(array))->name);
}

json_t *json_planes(rowpipe_axes axes, double down_start, double down_step)
{
    if (axes.count < 2)
        return json_object();
    return json_pack("{s[ii] so so}", "axes", (int)axes.down, (int)axes.across, "down_start",
                     json_number(down_start), "down_step", json_number(down_step));
}

json_t *json_merge(json_t *object, json_t *more)
{
    if (json_object_update_new(object, more) == 0)
        return object;
    json_decref(object);
    return NULL;
}
