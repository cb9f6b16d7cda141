#include "client/cli/formats/registry.h"

#include <string.h>
#include <strings.h>

#include "common/text.h"
#include "common/util.h"

extern const struct format csv_format, jpeg_image_format, mat_format, npz_format, png_image_format,
    text_format;

/* The first that recognises a file reads it, so the surer signatures come first. */
static const struct format *const formats[] = {
    &npy_format,  &mat_format, /* v7.3 is HDF5 too */
    &hdf5_format, &png_format, &png_image_format, &jpeg_image_format, &npz_format,
    &tiff_format, &wav_format, &raw_format,       &text_format,       &csv_format,
};

const struct format *format_to_read(const struct source *source)
{
    for (size_t each = 0; each < RP_COUNT(formats); each++)
        if (formats[each]->recognise && formats[each]->recognise(source))
            return formats[each];
    return NULL;
}

static bool is_among(const char *extension, const char *const *list, size_t most)
{
    for (size_t each = 0; each < most && list[each]; each++)
        if (!strcasecmp(extension, list[each]))
            return true;
    return false;
}

const struct format *format_to_write(const char *path, struct rp_error *error)
{
    /* A .npy file under one of these names would mislead whoever opens it. */
    static const char *const foreign[] = {".bmp", ".fits", ".gif", ".gz",  ".jpeg", ".jpg",  ".json", ".npz",
                                          ".pdf", ".svg",  ".tsv", ".txt", ".xls",  ".xlsx", ".zip"};
    const char *dot = strrchr(path, '.'), *extension = dot ? dot : "";
    for (size_t each = 0; each < RP_COUNT(formats); each++)
        if (is_among(extension, formats[each]->extensions, RP_COUNT(formats[each]->extensions)))
            return formats[each];
    if (!is_among(extension, foreign, RP_COUNT(foreign)))
        return &npy_format;

    rp_error_set(error, RP_INVALID, "cannot write %s: rowpipe writes ", file_named(path).name);
    for (size_t each = 0; each < RP_COUNT(formats); each++)
        if (formats[each]->extensions[0])
            rp_append(error->message, sizeof error->message, "%s, ", formats[each]->extensions[0]);
    rp_append(error->message, sizeof error->message, "but not %s", extension);
    return NULL;
}
