/* Each operation's shape rule. */
#pragma once

#include "kernels/chain/operation.h"

rp_rule rp_rule_coords, rp_rule_slice, rp_rule_band, rp_rule_center, rp_rule_window, rp_rule_rfft;
rp_rule rp_rule_to_real, rp_rule_linfit, rp_rule_phasefit, rp_rule_pick;
