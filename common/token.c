#include "common/token.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/util.h"

#define MOST_FILE_BYTES (32 * RP_KIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

bool rp_check_token(const char *token, struct rp_error *error)
{
    size_t length = 0;
    while (token[length] > ' ' && token[length] <= '~')
        length++;
    return (!token[length] && length <= RP_LONGEST_TOKEN) ||
           rp_fail(error, RP_INVALID, "a token is at most %d printable ASCII characters, with no spaces",
                   RP_LONGEST_TOKEN);
}

static char *trim(char *line)
{
    for (size_t length = strlen(line); length && isspace((unsigned char)line[length - 1]);)
        line[--length] = '\0';
    return line + strspn(line, " \t");
}

static bool read_text(const char *path, char *text, struct rp_error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return rp_fail(error, RP_INVALID, "%s: %s", path, strerror(errno));
    setbuf(file, NULL); /* so that no copy is left in stdio's buffer */
    const size_t size = fread(text, 1, MOST_FILE_BYTES, file);
    const int failure = ferror(file) ? errno : 0;
    fclose(file);
    text[size] = '\0';
    if (failure)
        return rp_fail(error, RP_INVALID, "%s: %s", path, strerror(failure));
    return (size < MOST_FILE_BYTES && strlen(text) == size) ||
           rp_fail(error, RP_INVALID, "%s: a file of tokens is ASCII text of under 32 KiB", path);
}

bool rp_read_tokens(const char *path, bool (*take)(void *context, const char *token, struct rp_error *error),
                    void *context, struct rp_error *error)
{
    char text[MOST_FILE_BYTES + 1] = "";
    bool good = read_text(path, text, error), any = false;
    char *rest = text + (strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0);
    for (unsigned number = 1; good && rest; number++) {
        const char *token = trim(strsep(&rest, "\n"));
        if (!*token || *token == '#')
            continue;
        any = true;
        if (!(good = rp_check_token(token, error) && take(context, token, error)))
            rp_error_prefix(error, "%s:%u: ", path, number);
    }
    explicit_bzero(text, sizeof text);
    return good && (any || rp_fail(error, RP_INVALID, "%s holds no token", path));
}
