#include "client/cli/formats/tiff/file.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "client/cli/formats/tiff/series.h"
#include "common/util.h"

bool tiff_has_magic(const uint8_t *head, size_t size)
{
    static const char magics[][4] = {"II*\0", "MM\0*", "II+\0", "MM\0+"};
    for (size_t each = 0; size >= sizeof *magics && each < RP_COUNT(magics); each++)
        if (!memcmp(head, magics[each], sizeof *magics))
            return true;
    return false;
}

static tmsize_t on_read(thandle_t handle, void *data, tmsize_t size)
{
    struct tiff_file *file = handle;
    /* libtiff would take a link to the next page that is cut off for the end of the stack. */
    if (file->position > file->size || (uint64_t)size > file->size - file->position) {
        file->cut_off = true;
        return 0;
    }
    if (!file_read_at(&file->file, file->position, data, (size_t)size, &file->failure))
        return 0;
    file->position += (uint64_t)size;
    return size;
}

static tmsize_t on_write(thandle_t handle, void *data, tmsize_t size)
{
    struct tiff_file *file = handle;
    if (!file->skips_writing &&
        !file_write_at(&file->file, file->position, data, (size_t)size, &file->failure))
        return 0;
    file->position += (uint64_t)size;
    file->size = rp_max(file->size, file->position);
    return size;
}

static toff_t on_seek(thandle_t handle, toff_t offset, int whence)
{
    struct tiff_file *file = handle;
    return file->position = offset + (whence == SEEK_END   ? file->size
                                      : whence == SEEK_CUR ? file->position
                                                           : 0);
}

static toff_t on_size(thandle_t handle)
{
    return ((struct tiff_file *)handle)->size;
}

static int on_close(thandle_t handle)
{
    return 0;
}

__attribute__((format(printf, 3, 0))) static void on_error(thandle_t handle, const char *module,
                                                           const char *format, va_list arguments)
{
    struct tiff_file *file = handle;
    if (file && !file->message[0])
        vsnprintf(file->message, sizeof file->message, format, arguments);
}

/* Most warnings are about a camera's own tags. These decoders warn where they make up or drop pixels. */
__attribute__((format(printf, 3, 0))) static void on_warning(thandle_t handle, const char *module,
                                                             const char *format, va_list arguments)
{
    static const char *const lenient_decoders[] = {"JPEGLib", "Fax3Decode", "Fax4Decode", "PackBitsDecode"};
    struct tiff_file *file = handle;
    for (size_t each = 0; file && module && each < RP_COUNT(lenient_decoders); each++) {
        if (!strncmp(module, lenient_decoders[each], strlen(lenient_decoders[each]))) {
            on_error(handle, module, format, arguments);
            rp_error_set(&file->failure, RP_INVALID, "%s is damaged at page %u: %s", file->file.name,
                         file->page, file->message);
        }
    }
}

bool tiff_open(struct tiff_file *file, const struct file *on, const char *mode, struct rp_error *error)
{
    *file = (struct tiff_file){.file = *on, .page = 1};
    struct stat status;
    if (fstat(on->descriptor, &status) < 0)
        return file_fail(on, "read", error);
    file->size = (uint64_t)status.st_size;

    /* Before libtiff 4.5 only the process has handlers. They get the file's handle, or NULL if it has none.
     */
    TIFFSetErrorHandler(NULL);
    TIFFSetWarningHandler(NULL);
    TIFFSetErrorHandlerExt(on_error);
    TIFFSetWarningHandlerExt(on_warning);
    file->tiff =
        TIFFClientOpen("TIFF", mode, file, on_read, on_write, on_seek, on_close, on_size, NULL, NULL);
    return tiff_check(file, file->tiff, error);
}

void tiff_close(struct tiff_file *file)
{
    if (file->tiff)
        TIFFClose(file->tiff);
    file->tiff = NULL;
}

bool tiff_list_directories(struct tiff_file *file, struct directories *directories, struct rp_error *error)
{
    *directories = (struct directories){0};
    for (;;) {
        uint64_t *offsets = grow_by_one(directories->offsets, directories->count, sizeof *offsets);
        if (!offsets)
            return rp_out_of_memory(error);
        directories->offsets = offsets;
        offsets[directories->count++] = TIFFCurrentDirOffset(file->tiff);
        if (TIFFLastDirectory(file->tiff))
            return true;
        file->page++;
        if (!tiff_check(file, TIFFReadDirectory(file->tiff), error))
            return false;
    }
}

bool tiff_go_to(struct tiff_file *file, unsigned page, uint64_t directory, struct rp_error *error)
{
    file->page = page;
    return TIFFCurrentDirOffset(file->tiff) == directory ||
           tiff_check(file, TIFFSetSubDirectory(file->tiff, directory), error);
}

bool tiff_check(struct tiff_file *file, bool succeeded, struct rp_error *error)
{
    if (file->cut_off)
        return rp_fail(error, RP_INVALID, "%s is cut off at page %u", file->file.name, file->page);
    if (file->failure.code) {
        *error = file->failure;
        return false;
    }
    if (!succeeded)
        return rp_fail(error, RP_INVALID, "%s is damaged at page %u: %s", file->file.name, file->page,
                       file->message[0] ? file->message : "it cannot be read");
    file->message[0] = '\0';
    return true;
}

bool tiff_blame_page(const struct tiff_file *file, struct rp_error *error)
{
    rp_error_prefix(error, "%s, page %u: ", file->file.name, file->page);
    return false;
}
