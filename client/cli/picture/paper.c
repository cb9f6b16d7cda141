#include "client/cli/picture/paper.h"

#include <ctype.h>
#include <fontconfig/fontconfig.h>
#include <string.h>

#include "client/cli/picture/colour.h"
#include "common/text.h"
#include "common/util.h"

enum {
    TITLE_SIZE = 20,
    TITLE_ADVANCE = 12, /* the width of a letter, in any usual monospaced font of that size */
    TITLE_LEADING = 28,
    TITLE_MARGIN = 16,
    TITLE_LINES = 3,
    TITLE_COLUMNS = 200,
};

struct figure_title {
    char lines[TITLE_LINES][TITLE_COLUMNS + sizeof "…"];
    int count;
};

/* Printable ASCII, with one space for any run of white space. */
static void make_plain(char *plain, size_t size, const char *text)
{
    *plain = '\0';
    for (size_t length = 0; *text && length + 1 < size; text++, length = strlen(plain)) {
        if (!isspace((unsigned char)*text)) {
            char escaped[8];
            rp_escape(escaped, sizeof escaped, (char[]){*text, '\0'});
            rp_append(plain, size, "%s", escaped);
        } else if (length && plain[length - 1] != ' ') {
            rp_append(plain, size, " ");
        }
    }
}

/* Lines break between steps where they can, and what the last cannot hold is cut. */
static struct figure_title title_of(const char *text, int width)
{
    const size_t columns = rp_min((width - 2 * TITLE_MARGIN) / TITLE_ADVANCE - 1, TITLE_COLUMNS);
    char plain[2 * TITLE_LINES * TITLE_COLUMNS];
    make_plain(plain, sizeof plain, text);

    struct figure_title title = {0};
    for (const char *rest = plain; *rest && title.count < TITLE_LINES; rest += strspn(rest, " ")) {
        const bool overflows = strlen(rest) > columns;
        const char *bar = overflows ? memrchr(rest, '|', columns) : NULL;
        const size_t length = bar ? (size_t)(bar + 1 - rest) : strnlen(rest, columns);
        char *line = title.lines[title.count++];
        rp_append(line, sizeof title.lines[0], "%.*s%s", (int)length, rest,
                  overflows && title.count == TITLE_LINES ? "…" : "");
        rest += length;
    }
    return title;
}

static void draw_title(cairo_t *cairo, const struct figure_title *title, int width)
{
    canvas_colour(cairo, COLOUR_PAPER);
    cairo_paint(cairo);
    cairo_set_line_width(cairo, 1);

    /* The user's settings may ask for coloured fringes, which suit only their own screen. */
    cairo_font_options_t *options = cairo_font_options_create();
    cairo_font_options_set_antialias(options, CAIRO_ANTIALIAS_GRAY);
    cairo_set_font_options(cairo, options);
    cairo_font_options_destroy(options);

    cairo_select_font_face(cairo, "monospace", CAIRO_FONT_SLANT_NORMAL, CAIRO_FONT_WEIGHT_NORMAL);
    cairo_set_font_size(cairo, TITLE_SIZE);
    for (int line = 0; line < title->count; line++)
        canvas_text(cairo, width / 2.0, TITLE_MARGIN + (line + 0.5) * TITLE_LEADING, 0.5, title->lines[line]);
    cairo_select_font_face(cairo, "sans-serif", CAIRO_FONT_SLANT_NORMAL, CAIRO_FONT_WEIGHT_NORMAL);
    cairo_set_font_size(cairo, TEXT_SIZE);
}

struct destination {
    const struct file *file;
    struct rp_error *error;
    bool failed;
};

static cairo_status_t write_bytes(void *context, const unsigned char *bytes, unsigned size)
{
    struct destination *to = context;
    to->failed = to->failed || !file_write(to->file, bytes, size, to->error);
    return to->failed ? CAIRO_STATUS_WRITE_ERROR : CAIRO_STATUS_SUCCESS;
}

static bool check_cairo(cairo_status_t status, const struct sink *sink, struct rp_error *error)
{
    return status == CAIRO_STATUS_SUCCESS ||
           rp_fail(error, RP_FAILED, "cannot draw %s: %s", sink->output.name, cairo_status_to_string(status));
}

bool paper_begin(struct paper *paper, const struct paper_layout *layout, const struct sink *sink,
                 struct rp_error *error)
{
    const struct figure_title title = title_of(layout->title, layout->width);
    const int title_end = title.count * TITLE_LEADING;
    const int top = title_end + (layout->caption ? TITLE_MARGIN + TITLE_LEADING : 0);
    cairo_surface_t *surface =
        cairo_image_surface_create(CAIRO_FORMAT_RGB24, layout->width, top + layout->height);
    *paper = (struct paper){cairo_create(surface), top, sink};
    cairo_surface_destroy(surface);
    draw_title(paper->cairo, &title, layout->width);
    if (layout->caption) {
        char plain[TITLE_COLUMNS];
        make_plain(plain, sizeof plain, layout->caption);
        canvas_text(paper->cairo, layout->width / 2.0, top - TITLE_LEADING / 2.0, 0.5, plain);
    }
    return check_cairo(cairo_status(paper->cairo), sink, error);
}

bool paper_save(const struct paper *paper, struct rp_error *error)
{
    if (!check_cairo(cairo_status(paper->cairo), paper->sink, error))
        return false;
    struct destination to = {&paper->sink->file, error};
    const cairo_status_t status =
        cairo_surface_write_to_png_stream(cairo_get_target(paper->cairo), write_bytes, &to);
    return !to.failed && check_cairo(status, paper->sink, error);
}

void paper_close(struct paper *paper)
{
    cairo_destroy(paper->cairo);
    /* Both libraries keep their fonts for good, in a way that a leak checker cannot follow. */
    cairo_debug_reset_static_data();
    FcFini();
}
