/* `map`'s expression, as a short program for a stack machine that every device interprets. It has no jumps,
 * so its cost is bounded by its length. Devices run it in double, and round once: an expression may cancel,
 * or overflow on its way, where a chain's steps would not. */
#pragma once

#include <stdint.h>

#include "common/error.h"

#define RP_MAP_MOST_INSTRUCTIONS 256
#define RP_MAP_MOST_DEPTH 16 /* of the stack */

enum rp_opcode {
    /* These push a value. */
    RP_MAP_NUMBER,
    RP_MAP_X,
    RP_MAP_COL, /* the column's coordinate */
    RP_MAP_ROW, /* the row's number in the whole array */
    /* These replace the top one. */
    RP_MAP_NEGATE,
    RP_MAP_SQUARE,
    RP_MAP_SIN,
    RP_MAP_COS,
    RP_MAP_TAN,
    RP_MAP_EXP,
    RP_MAP_LOG,
    RP_MAP_LOG10,
    RP_MAP_SQRT,
    RP_MAP_ABS,
    RP_MAP_FLOOR,
    /* These replace the top two, of which the top is the second argument. */
    RP_MAP_ADD,
    RP_MAP_SUBTRACT,
    RP_MAP_MULTIPLY,
    RP_MAP_DIVIDE,
    RP_MAP_POWER,
    RP_MAP_MIN, /* NaN if either is, as is the next */
    RP_MAP_MAX,
    RP_MAP_ATAN2,
    RP_MAP_HYPOT,
};

#define RP_MAP_FIRST_UNARY RP_MAP_NEGATE
#define RP_MAP_FIRST_BINARY RP_MAP_ADD

struct rp_instruction {
    enum rp_opcode opcode;
    double number;
};

struct rp_map {
    unsigned count;
    unsigned depth; /* the most values that are ever on the stack */
    unsigned work;  /* about how many additions take as long as the program, for one sample */
    bool reads_row, reads_column;
    struct rp_instruction instructions[RP_MAP_MOST_INSTRUCTIONS];
};

/* An error continues the sentence "step 3 (map x +) ...". */
bool rp_map_parse(const char *expression, struct rp_map *map, struct rp_error *error);
