/* A fit's formula and its derivatives, as one program with no jumps. It needs no other header, so that the
 * GPU's kernel can be compiled while the daemon runs. */
#pragma once

#define RP_FIT_MOST_PARAMETERS 32
#define RP_FIT_MOST_INSTRUCTIONS 2048
#define RP_FIT_MOST_SLOTS 512

enum rp_fit_model { RP_FIT_FORMULA, RP_FIT_GAUSS, RP_FIT_LORENTZ, RP_FIT_DECAY, RP_FIT_SINE, RP_FIT_SPOT };

/* Every built-in model has its amplitude first and its offset last. Before the offset, a bump has its width.
 */
enum { RP_FIT_AMPLITUDE, RP_FIT_FREQ, RP_FIT_PHASE };
#define RP_FIT_MOST_GUESSED 5

/* What a row has beside its samples. The formula's operands follow these, and then the starts that are
 * operands. */
enum { RP_FIT_X, RP_FIT_Y, RP_FIT_WEIGHTS, RP_FIT_FIRST_OPERAND };

/* slot[to] = opcode(slot[from[0]], ...), with map's opcodes. `to` may be one of `from`, and those that the
 * opcode does not take repeat the first. Three opcodes take none: RP_FORMULA_NUMBER gives `number`,
 * RP_FORMULA_NAMED parameter `index`, and RP_FORMULA_OPERAND the sample's value of input `index`. */
struct rp_fit_instruction {
    unsigned short opcode, to, from[3], index;
    double number;
};

struct rp_fit_program {
    /* The first `hoisted` instructions are the same for all of a row's samples, so they run once for each set
     * of parameters. Instruction i of those writes slot i, and no other does. */
    int hoisted, count, slots;
    int work; /* as a formula's, for the others */
    /* The slots that hold the results at the end. Any may be hoisted, and two may be the same. The slope of a
     * fixed parameter is 0. */
    unsigned short value, slopes[RP_FIT_MOST_PARAMETERS];
    const struct rp_fit_instruction *instructions;
};
