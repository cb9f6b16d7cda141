/* A subscript of a MATLAB cell is refused, or lies within it and has a name that leads to the same member. */
#include "client/cli/formats/members.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct rp_shape shape = {.rank = 3, .extents = {3, 1, 4}};
    char *text = text_of(data, size);
    const char *rest = text;
    uint64_t index, again;
    struct rp_error error = {0};
    if (member_take(text, &rest, '{', &shape, &index, &error)) {
        char *name = member_name("", '{', &shape, index, NULL);
        REQUIRE(index < 12 && rest[-1] == '}' && name);
        rest = name;
        REQUIRE(member_take(name, &rest, '{', &shape, &again, &error) && again == index && !*rest);
        free(name);
    } else if (error.code) {
        require_refusal(&error, RP_INVALID);
    }
    free(text);
    return 0;
}
