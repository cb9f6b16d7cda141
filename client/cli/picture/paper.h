/* A picture's paper: its title, the room below that, and the PNG that it becomes. */
#pragma once

#include "client/cli/picture/canvas.h"

enum { HEADING_GAP = 16 }; /* between the title and the panels' own headings */

struct paper_layout {
    const char *title;   /* a chain, as a rule */
    const char *caption; /* a line under it, or NULL */
    int width, height;   /* of the room below them */
};

struct paper {
    cairo_t *cairo;
    int top; /* of that room */
    const struct sink *sink;
};

/* Close the paper even if this fails. */
bool paper_begin(struct paper *paper, const struct paper_layout *layout, const struct sink *sink,
                 struct rp_error *error);
bool paper_save(const struct paper *paper, struct rp_error *error);
void paper_close(struct paper *paper);
