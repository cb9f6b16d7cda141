/* Keeps descriptors free for the clients that the daemon already has: to receive their regions, to reload, to
 * restart, and for a GPU's driver. The kernel always gives out the lowest free number, so it is enough that
 * nothing long-lived takes one of the highest. */
#pragma once

#include <stdbool.h>

/* Each use leaves one more share of the limit free than the one before, so an HTTP probe is still accepted
 * when the wire's clients no longer are. */
enum rp_descriptor_use { RP_FOR_LINGERING = 1, RP_FOR_HTTP, RP_FOR_WIRE };

/* A copy of the descriptor, or -1 and errno if there is none to spare for that use. */
int rp_descriptor_copy(int descriptor, enum rp_descriptor_use use);

/* `any` is any open descriptor. */
bool rp_descriptor_to_spare(int any, enum rp_descriptor_use use);
