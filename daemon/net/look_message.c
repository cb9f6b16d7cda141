#include "daemon/net/look_message.h"

#include "kernels/chain/planner/look.h"

/* protobuf-c only reads a message that it packs, but its strings are not const. */
static void describe_finding(Rowpipe__Finding *message, const struct rp_finding *finding)
{
    message->name = (char *)finding->name;
    message->text = (char *)finding->text;
    message->notes = (char **)finding->notes;
    message->n_notes = finding->note_count;
}

void rp_describe_look(Rowpipe__Acceptance *acceptance, struct rp_look_message *room, const struct rp_job *job)
{
    const struct rp_plan *plan = rp_job_plan(job);
    const struct rp_looks looks = rp_plan_looks(plan);
    const struct rp_look *look = looks.first;
    if (!look)
        return;
    *room = (struct rp_look_message){ROWPIPE__LOOK__INIT, ROWPIPE__FINDING__INIT};
    Rowpipe__Look *message = acceptance->look = &room->look;
    message->chain = (char *)look->chain;
    message->name = (char *)look->name;
    message->then = (char *)look->then;
    message->input_looks = looks.at_input;
    message->shape_is_guess = looks.set_shape;
    if (look->operand) {
        message->operand = (char *)look->operand;
        message->axis = (int32_t)look->axes.across;
        message->planes = look->axes.count == 2;
        message->down_axis = (int32_t)look->axes.down;
    }
    if (look->finding)
        describe_finding(message->finding = &room->finding, look->finding);

    for (size_t i = 0; i < acceptance->n_roles; i++) {
        const struct rp_plan_operand *operand = &plan->operands[job->operands[i].index];
        Rowpipe__Role *role = acceptance->roles[i];
        role->shared |= operand->is_for_look;
        role->in_look = rp_chain_names_operand(look->chain, operand->name);
        role->after_look = rp_chain_names_operand(look->then, operand->name);
    }
}
