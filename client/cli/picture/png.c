/* A result as a picture: the chain for a title, over a grid of panels. */
#include <ctype.h>
#include <fontconfig/fontconfig.h>

#include "client/cli/array/api_types.h"
#include "client/cli/array/flat.h"
#include "client/cli/picture/canvas.h"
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

extern const struct plot map_plot, line_plot, number_plot;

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
static struct figure_title title_of(const struct output *output, int width)
{
    const size_t columns = rp_min((width - 2 * TITLE_MARGIN) / TITLE_ADVANCE - 1, TITLE_COLUMNS);
    char plain[2 * TITLE_LINES * TITLE_COLUMNS];
    make_plain(plain, sizeof plain, output->chain ? output->chain : array_text(&output->result->array).text);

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

static void begin_page(cairo_t *cairo, const struct figure_title *title, int width)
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

static bool save(cairo_t *cairo, const struct sink *sink, struct rp_error *error)
{
    if (!check_cairo(cairo_status(cairo), sink, error))
        return false;
    struct destination to = {&sink->file, error};
    const cairo_status_t status =
        cairo_surface_write_to_png_stream(cairo_get_target(cairo), write_bytes, &to);
    return !to.failed && check_cairo(status, sink, error);
}

static bool encode(struct writer *writer, const struct file *samples, struct rp_error *error)
{
    static const struct plot *const plots[] = {
        [FIGURE_NUMBER] = &number_plot, [FIGURE_LINE] = &line_plot, [FIGURE_MAP] = &map_plot};
    struct figure figure;
    if (!figure_plan(&figure, &writer->output, error))
        return false;
    figure.samples = samples;

    const struct plot *plot = plots[figure.kind];
    unsigned per_row;
    struct rectangle box = plot->measure(&figure, &per_row);
    const int panel_width = MARGIN_LEFT + box.width + plot->margin_right;
    const int panel_height = MARGIN_TOP + box.height + MARGIN_BOTTOM;
    const int width = (int)per_row * panel_width;
    const struct figure_title title = title_of(&writer->output, width);
    const int top = title.count * TITLE_LEADING + (figure.panel_count > 1) * TITLE_MARGIN;
    const int height = top + (int)rp_divide_up(figure.panel_count, per_row) * panel_height;

    cairo_surface_t *surface = cairo_image_surface_create(CAIRO_FORMAT_RGB24, width, height);
    cairo_t *cairo = cairo_create(surface);
    begin_page(cairo, &title, width);
    bool drawn = check_cairo(cairo_status(cairo), &writer->sink, error);
    for (unsigned each = 0; drawn && each < figure.panel_count; each++) {
        box.x = (int)(each % per_row) * panel_width + MARGIN_LEFT;
        box.y = top + (int)(each / per_row) * panel_height + MARGIN_TOP;
        drawn = plot->draw(cairo, box, &figure, &figure.panels[each], error);
    }
    drawn = drawn && save(cairo, &writer->sink, error);
    cairo_destroy(cairo);
    cairo_surface_destroy(surface);
    /* Both libraries keep their fonts for good, in a way that a leak checker cannot follow. */
    cairo_debug_reset_static_data();
    FcFini();
    return drawn;
}

static bool begin_writing(struct writer *writer, struct rp_error *error)
{
    struct figure figure;
    if (figure_plan(&figure, &writer->output, error))
        return flat_begin_encoding(writer, encode, error);
    rp_error_prefix(error, "cannot draw %s: ", writer->sink.output.name);
    return false;
}

const struct format png_format = {.name = "PNG", .extensions = {".png"}, .begin_writing = begin_writing};
