/* OME's XML is refused with a reason, or gives images that each have a fault, or one page for every frame. */
#include "client/cli/formats/tiff/ome.h"
#include "tests/fuzz/fuzz.h"

static void check_image(const struct series *image)
{
    uint64_t frames = 1, next = 0;
    REQUIRE(image->axes.rank <= RP_MAX_DIMENSIONS);
    for (unsigned axis = 0; axis < image->axes.rank; axis++)
        frames *= image->axes.extents[axis];
    for (const struct page_run *run = image->runs; run < image->runs + image->run_count; run++) {
        REQUIRE(run->frame == next && (!run->file || !strchr(run->file, '/')));
        next += run->count;
    }
    REQUIRE(frames > 0 && frames == image->frames && next == frames);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = text_of(data, size);
    struct series_list images;
    struct rp_error error = {0};
    if (ome_parse(text, "a.tif", &images, &error)) {
        for (size_t each = 0; each < images.count; each++)
            if (!images.all[each].fault[0])
                check_image(&images.all[each]);
    } else {
        require_refusal(&error, RP_INVALID);
    }
    series_list_free(&images);
    free(text);
    return 0;
}
