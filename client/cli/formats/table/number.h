/* Doubles to and from decimal text, exactly, in the forms that tables use. */
#pragma once

#include <stddef.h>

/* Reads the number at the start of a string, correctly rounded, and returns its end, or NULL if there is
 * none. `decimal` is '.' or ','. The usual words for infinity and for a missing value are numbers too. */
const char *number_scan(const char *text, char decimal, double *value);

enum { NUMBER_TEXT_SIZE = 32 };

/* Writes at most NUMBER_TEXT_SIZE bytes that read back as the same double, and returns their end. */
char *number_print(char *out, double value);
