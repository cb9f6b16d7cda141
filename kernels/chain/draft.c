#include "kernels/chain/draft.h"

#include "common/text.h"

bool rp_option_number(const struct rp_draft *draft, const char *key, double *value, struct rp_error *error)
{
    const char *text = rp_option(draft, key)->text;
    return !text || rp_parse_real(text, value) ||
           rp_fail(error, RP_INVALID, "needs %s to be a finite number, not \"%.60s\"", key, text);
}
