/* A result as a picture: the chain for a title, over a grid of panels. */
#include "client/cli/array/api_types.h"
#include "client/cli/array/flat.h"
#include "client/cli/picture/paper.h"
#include "client/cli/picture/volume.h"
#include "common/util.h"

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
    const int gap = figure.panel_count > 1 ? HEADING_GAP : 0;
    const struct array_text generated = array_text(&writer->output.result->array);
    const struct paper_layout layout = {
        .title = writer->output.chain ? writer->output.chain : generated.text,
        .width = (int)per_row * panel_width,
        .height = gap + (int)rp_divide_up(figure.panel_count, per_row) * panel_height,
    };

    struct paper paper;
    bool drawn = paper_begin(&paper, &layout, &writer->sink, error);
    for (unsigned each = 0; drawn && each < figure.panel_count; each++) {
        box.x = (int)(each % per_row) * panel_width + MARGIN_LEFT;
        box.y = paper.top + gap + (int)(each / per_row) * panel_height + MARGIN_TOP;
        drawn = plot->draw(paper.cairo, box, &figure, &figure.panels[each], error);
    }
    drawn = drawn && paper_save(&paper, error);
    paper_close(&paper);
    return drawn;
}

static bool begin_writing(struct writer *writer, struct rp_error *error)
{
    const rowpipe_result *result = writer->output.result;
    if (is_volume(result) && result->array.shape[0] > 1)
        return volume_begin_drawing(writer, error);
    struct figure figure;
    if (figure_plan(&figure, &writer->output, error))
        return flat_begin_encoding(writer, encode, error);
    rp_error_prefix(error, "cannot draw %s: ", writer->sink.output.name);
    return false;
}

const struct format png_format = {.name = "PNG", .extensions = {".png"}, .begin_writing = begin_writing};
