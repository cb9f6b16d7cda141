/* Which pages make up each image of an OME-TIFF, by the XML in its first page. This parser knows no file. */
#pragma once

#include "client/cli/formats/tiff/series.h"

bool ome_recognise(const char *text);

/* Gives the images that name any page, with their runs in the order of their frames. `file_name` has no
 * folder. Free the images even if this fails. An error does not name the file. */
bool ome_parse(const char *text, const char *file_name, struct series_list *images, struct rp_error *error);
