#include "daemon/engine/client/operand.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "daemon/base/log.h"
#include "daemon/engine/client/region.h"
#include "daemon/engine/memory/convert.h"

/* Converting so much takes no longer than waking a worker thread and hearing back. */
#define QUICK_BYTES (16 * RP_KIB)

static uint64_t working_bytes(enum rp_type type, uint64_t bytes, enum rp_copy_kind kind)
{
    const uint64_t size = rp_type_size(rp_working_type(rp_type_is_complex(type), kind != RP_COPY_SINGLE));
    const uint64_t count = rp_min(bytes / rp_type_size(type), INT64_MAX / RP_MAX_OPERANDS / size / 2);
    return (kind == RP_COPY_BOTH ? rp_doubles_offset(count) : 0) + count * size;
}

bool rp_operand_check(const struct rp_offer *offer, uint64_t *bytes, struct rp_error *error)
{
    return rp_check_name(offer->name, "an operand", error) &&
           rp_shape_bytes(&offer->shape, offer->type, bytes, error);
}

uint64_t rp_operand_weight(const struct rp_offer *offer, uint64_t bytes, enum rp_copy_kind kind)
{
    return rp_max(rp_min(bytes, INT64_MAX / RP_MAX_OPERANDS), working_bytes(offer->type, bytes, kind));
}

struct rp_operand *rp_operand_make(struct rp_client *client, const struct rp_operand_request *request,
                                   uint64_t bytes, struct rp_region *region, struct rp_error *error)
{
    struct rp_operand *operand = malloc(sizeof *operand);
    if (!operand) {
        (void)rp_out_of_memory(error);
        return NULL;
    }
    *operand = (struct rp_operand){
        .type = request->offer.type,
        .shape = request->offer.shape,
        .fortran = request->fortran,
        .data =
            region ? region->data + request->place.offset : rp_engine_allocate(client->engine, bytes, error),
        .bytes = bytes,
        .region = region,
        .holders = 1,
        .engine = client->engine,
        .loop = client->mailbox->async.loop,
    };
    if (!operand->data) {
        free(operand);
        return NULL;
    }
    snprintf(operand->name, sizeof operand->name, "%s", request->offer.name);
    rp_region_hold(region);
    for (enum rp_copy_kind kind = 0; kind < RP_COPY_KINDS; kind++) {
        struct rp_operand_copy *copy = &operand->copies[kind];
        copy->operand = operand;
        copy->bytes = working_bytes(operand->type, bytes, kind);
        rp_list_init(&copy->waiting);
    }
    return operand;
}

static void drop_data(struct rp_operand *operand)
{
    if (operand->region)
        rp_region_drop(operand->region);
    else
        rp_engine_free(operand->engine, operand->data, operand->bytes);
    operand->region = NULL;
    operand->data = NULL;
}

static void discard(struct rp_operand_copy *copy)
{
    struct rp_engine *engine = copy->operand->engine;
    for (unsigned number = 0; number < engine->devices->count; number++) {
        struct rp_device *device = engine->devices->each[number];
        if (device->ops->upload && copy->values[number])
            device->ops->discard(device, copy->values[number]);
        copy->values[number] = NULL;
    }
    free(copy->on_host);
    copy->on_host = NULL;
    engine->counters.operand_bytes -= copy->bytes;
}

static void discard_copies(uv_work_t *work)
{
    struct rp_operand *operand = RP_CONTAINER(work, struct rp_operand_copy, work)->operand;
    for (enum rp_copy_kind kind = 0; kind < RP_COPY_KINDS; kind++)
        if (operand->copies[kind].ready)
            discard(&operand->copies[kind]);
}

static void after_discard(uv_work_t *work, int status)
{
    free(RP_CONTAINER(work, struct rp_operand_copy, work)->operand);
}

void rp_operand_drop(struct rp_operand *operand)
{
    if (!operand || --operand->holders)
        return;
    drop_data(operand);
    uv_queue_work(operand->loop, &operand->copies[0].work, discard_copies, after_discard);
}

static void convert(const struct rp_operand *operand, enum rp_copy_kind kind, const void *data, void *values)
{
    const uint64_t count = operand->bytes / rp_type_size(operand->type);
    /* A shared operand is a matrix or a plane, whatever axes of 1 lie round its two. */
    uint64_t transposed_rows = 1;
    for (unsigned axis = 0; operand->fortran && transposed_rows == 1 && axis < operand->shape.rank; axis++)
        transposed_rows = operand->shape.extents[axis];
    rp_convert(values, kind == RP_COPY_DOUBLE, data, operand->type, transposed_rows, count / transposed_rows);
    if (kind == RP_COPY_BOTH)
        rp_convert((char *)values + rp_doubles_offset(count), true, data, operand->type, transposed_rows,
                   count / transposed_rows);
}

static bool fetch_and_convert(const struct rp_operand *operand, enum rp_copy_kind kind, void *values,
                              struct rp_error *error)
{
    struct rp_device *holder = rp_region_device(operand->region);
    if (!holder) {
        convert(operand, kind, operand->data, values);
        return true;
    }
    void *data = rp_engine_allocate(operand->engine, operand->bytes, error);
    const bool fetched = data && holder->ops->copy(holder, data, operand->data, operand->bytes, error);
    if (fetched)
        convert(operand, kind, data, values);
    rp_engine_free(operand->engine, data, operand->bytes);
    return fetched;
}

double *rp_operand_doubles(const struct rp_operand *operand, struct rp_error *error)
{
    double *values = malloc(rp_max(operand->copies[RP_COPY_DOUBLE].bytes, 1));
    if (values ? fetch_and_convert(operand, RP_COPY_DOUBLE, values, error) : rp_out_of_memory(error))
        return values;
    free(values);
    return NULL;
}

static void *upload(struct rp_operand_copy *copy, unsigned number)
{
    struct rp_engine *engine = copy->operand->engine;
    struct rp_device *device = engine->devices->each[number];
    struct rp_error error;
    void *values = device->ops->upload(device, copy->on_host, copy->bytes, &error);
    if (!values && error.code == RP_BUSY) {
        rp_cache_make_room(&engine->cache, number);
        values = device->ops->upload(device, copy->on_host, copy->bytes, &error);
    }
    if (values)
        return values;
    if (engine->devices->count > 1)
        rp_log(RP_WARNING, "%s cannot take an operand: %s", device->name, error.message);
    rp_engine_check_devices(engine, &error);
    copy->error = error;
    return NULL;
}

/* However many devices have it, it counts once against the limit. */
static void copy_to_devices(struct rp_operand_copy *copy)
{
    const struct rp_devices *devices = copy->operand->engine->devices;
    bool read_on_host = false;
    for (unsigned number = 0; number < devices->count; number++) {
        const bool uploads = devices->each[number]->ops->upload;
        read_on_host |= !uploads;
        copy->values[number] = uploads ? upload(copy, number) : copy->on_host;
        if (copy->values[number])
            copy->lacking &= ~rp_only_device(number);
    }
    if (!read_on_host) {
        free(copy->on_host);
        copy->on_host = NULL;
    }
}

static bool is_on_some_device(const struct rp_operand_copy *copy)
{
    return copy->lacking != rp_all_devices(copy->operand->engine->devices);
}

static void make_copy(uv_work_t *work)
{
    struct rp_operand_copy *copy = RP_CONTAINER(work, struct rp_operand_copy, work);
    struct rp_engine *engine = copy->operand->engine;
    copy->lacking = rp_all_devices(engine->devices);
    if (!(copy->on_host = rp_engine_allocate(engine, copy->bytes, &copy->error)))
        return;
    const enum rp_copy_kind kind = (enum rp_copy_kind)(copy - copy->operand->copies);
    if (fetch_and_convert(copy->operand, kind, copy->on_host, &copy->error))
        copy_to_devices(copy);
    if (!is_on_some_device(copy))
        discard(copy);
}

static void answer(struct rp_operand_copy *copy, struct rp_operand_wait *wait)
{
    wait->lacking = copy->lacking;
    wait->error = copy->error;
    rp_post(&wait->message);
}

static void after_copy(uv_work_t *work, int status)
{
    struct rp_operand_copy *copy = RP_CONTAINER(work, struct rp_operand_copy, work);
    copy->ready = is_on_some_device(copy);
    if (!copy->operand->kept && !copy->operand->keeps_data)
        drop_data(copy->operand); /* no job will want it in another precision */
    while (!rp_list_empty(&copy->waiting))
        answer(copy, RP_CONTAINER(rp_list_pop(&copy->waiting), struct rp_operand_wait, message.link));
}

/* An upload may wait on the device for any length of time. */
static bool is_quick(const struct rp_operand_copy *copy)
{
    const struct rp_devices *devices = copy->operand->engine->devices;
    for (unsigned number = 0; number < devices->count; number++)
        if (devices->each[number]->ops->upload)
            return false;
    return copy->bytes <= QUICK_BYTES && !rp_region_device(copy->operand->region);
}

bool rp_operand_ready(struct rp_operand *operand, enum rp_copy_kind kind, struct rp_operand_wait *wait)
{
    struct rp_operand_copy *copy = &operand->copies[kind];
    wait->values = copy->values;
    if (copy->ready) {
        if (copy->lacking)
            answer(copy, wait);
        return !copy->lacking;
    }
    const bool under_way = !rp_list_empty(&copy->waiting);
    rp_list_append(&copy->waiting, &wait->message.link);
    if (is_quick(copy)) {
        make_copy(&copy->work);
        after_copy(&copy->work, 0);
    } else if (!under_way) {
        uv_queue_work(operand->loop, &copy->work, make_copy, after_copy);
    }
    return false;
}

struct rp_operand *rp_kept_find(struct rp_client *client, const char *name)
{
    RP_LIST_EACH (link, &client->kept) {
        struct rp_operand *operand = RP_CONTAINER(link, struct rp_operand, link);
        if (!strcmp(operand->name, name))
            return operand;
    }
    return NULL;
}

void rp_kept_add(struct rp_client *client, struct rp_operand *operand)
{
    struct rp_operand *older = rp_kept_find(client, operand->name);
    if (older)
        rp_kept_forget(client, older);
    operand->kept = true;
    rp_list_append(&client->kept, &operand->link);
    client->kept_count++;
}

void rp_kept_forget(struct rp_client *client, struct rp_operand *operand)
{
    rp_list_remove(&operand->link);
    client->kept_count--;
    rp_operand_drop(operand);
}
