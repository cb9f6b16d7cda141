#include "client/cli/formats/folder/reader.h"

#include "client/cli/formats/image/reader.h"
#include "client/cli/formats/tiff/reader.h"

bool folder_begin_reading(struct reader *reader, const char *pattern, struct rp_error *error)
{
    struct frame_files files;
    if (!frame_files_find(&files, &reader->source, pattern, &reader->notes, error)) {
        frame_files_close(&files);
        return false;
    }
    return (files.kind == FRAMES_TIFF ? tiff_begin_stack : image_begin_stack)(reader, files, error);
}
