/* An index is refused with a reason, or chooses samples that all lie within the array. */
#include "client/cli/array/index.h"

#include "common/util.h"
#include "tests/fuzz/fuzz.h"

static void check_progression(struct progression taken, uint64_t extent)
{
    REQUIRE(taken.step != 0 && taken.count <= extent && (taken.count > 0 || extent == 0));
    if (extent == 0)
        return;
    const struct progression ascending = progression_ascending(taken);
    REQUIRE(taken.first < extent && ascending.first <= taken.first);
    REQUIRE(taken.count - 1 <= (extent - 1 - ascending.first) / (uint64_t)ascending.step);
}

static void check_part(const struct index *index, const struct rp_shape *whole)
{
    struct array_part part;
    struct rp_error error = {0};
    if (!index_resolve(index, whole, &part, &error)) {
        require_refusal(&error, RP_INVALID);
        return;
    }
    for (unsigned axis = 0; axis < whole->rank; axis++)
        check_progression(part.taken[axis], whole->extents[axis]);
    REQUIRE(part.shape.rank <= RP_MAX_DIMENSIONS);
    for (unsigned axis = 0; axis < part.shape.rank; axis++) {
        const unsigned source = part.source_axes[axis];
        REQUIRE(source == NEW_AXIS || source < whole->rank);
        REQUIRE(part.shape.extents[axis] == (source == NEW_AXIS ? 1 : part.taken[source].count));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct rp_shape shapes[] = {
        {.rank = 0},
        {.rank = 1, .extents = {INT64_MAX}},
        {.rank = 3, .extents = {200, 0, 7}},
        {.rank = RP_MAX_DIMENSIONS, .extents = {128, 1, 2, 3, 5, 8, 13, 21}},
    };
    char *text = text_of(data, size);
    const char *bracket = index_find(text);
    struct index index;
    struct rp_error error = {0};
    if (index_parse(bracket ? bracket : text, &index, &error))
        for (size_t each = 0; each < RP_COUNT(shapes); each++)
            check_part(&index, &shapes[each]);
    else
        require_refusal(&error, RP_INVALID);
    free(text);
    return 0;
}
