#include "common/budget.h"

#include "common/text.h"

void rp_budget_init(struct rp_budget *budget, const char *key, uint64_t limit)
{
    *budget = (struct rp_budget){
        .key = key, .limit = limit, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    rp_list_init(&budget->reservations);
}

void rp_budget_destroy(struct rp_budget *budget)
{
    pthread_cond_destroy(&budget->changed);
    pthread_mutex_destroy(&budget->lock);
}

/* This and the other static functions are called under the lock. */
static uint64_t room_when_idle(const struct rp_budget *budget)
{
    return budget->limit - budget->taken[RP_FIXED];
}

static uint64_t room_to_lend(const struct rp_budget *budget)
{
    return room_when_idle(budget) - budget->taken[RP_KEPT];
}

static uint64_t room_to_keep(const struct rp_budget *budget)
{
    uint64_t largest = 0;
    RP_LIST_EACH (link, &budget->reservations)
        largest = rp_max(largest, RP_CONTAINER(link, struct rp_reservation, link)->bytes);
    return room_to_lend(budget) - largest;
}

static bool fits(const struct rp_budget *budget, uint64_t bytes, uint64_t room, struct rp_error *error)
{
    if (bytes <= room)
        return true;
    const bool never = bytes > room_when_idle(budget);
    return rp_fail(error, never ? RP_LIMIT : RP_BUSY,
                   "the job needs %s for its tables, operands or rows; %s is %s, and has room for %s%s",
                   rp_bytes_text(bytes).text, budget->key, rp_bytes_text(budget->limit).text,
                   rp_bytes_text(never ? room_when_idle(budget) : room).text, never ? "" : " now");
}

/* In order of arrival, so that small loans cannot starve a large one. */
static bool lend(struct rp_budget *budget, uint64_t bytes, struct rp_error *error)
{
    const uint64_t turn = budget->loans_asked++;
    while (turn != budget->loans_answered ||
           (bytes <= room_to_lend(budget) && budget->taken[RP_LENT] + bytes > room_to_lend(budget)))
        pthread_cond_wait(&budget->changed, &budget->lock);
    budget->loans_answered++;
    pthread_cond_broadcast(&budget->changed);
    if (!fits(budget, bytes, room_to_lend(budget), error))
        return false;
    budget->taken[RP_LENT] += bytes;
    return true;
}

/* The bytes are counted before the wait, so that no later loan takes them. */
static bool keep(struct rp_budget *budget, uint64_t bytes, enum rp_lifetime lifetime, struct rp_error *error)
{
    if (!fits(budget, bytes, room_to_keep(budget), error))
        return false;
    budget->taken[lifetime] += bytes;
    while (budget->taken[RP_LENT] > room_to_lend(budget))
        pthread_cond_wait(&budget->changed, &budget->lock);
    return true;
}

bool rp_budget_could_hold(struct rp_budget *budget, uint64_t bytes, struct rp_error *error)
{
    pthread_mutex_lock(&budget->lock);
    const bool could = fits(budget, bytes, room_when_idle(budget), error);
    pthread_mutex_unlock(&budget->lock);
    return could;
}

bool rp_budget_take(struct rp_budget *budget, uint64_t bytes, enum rp_lifetime lifetime,
                    struct rp_error *error)
{
    if (!bytes)
        return true;
    pthread_mutex_lock(&budget->lock);
    const bool taken =
        lifetime == RP_LENT ? lend(budget, bytes, error) : keep(budget, bytes, lifetime, error);
    pthread_mutex_unlock(&budget->lock);
    return taken;
}

bool rp_budget_try_loan(struct rp_budget *budget, uint64_t bytes)
{
    if (!bytes)
        return true;
    pthread_mutex_lock(&budget->lock);
    const bool lent = budget->loans_asked == budget->loans_answered &&
                      budget->taken[RP_LENT] + bytes <= room_to_lend(budget);
    if (lent)
        budget->taken[RP_LENT] += bytes;
    pthread_mutex_unlock(&budget->lock);
    return lent;
}

void rp_budget_give(struct rp_budget *budget, uint64_t bytes, enum rp_lifetime lifetime)
{
    if (!bytes)
        return;
    pthread_mutex_lock(&budget->lock);
    budget->taken[lifetime] -= bytes;
    pthread_cond_broadcast(&budget->changed);
    pthread_mutex_unlock(&budget->lock);
}

bool rp_budget_reserve(struct rp_budget *budget, struct rp_reservation *reservation, uint64_t bytes,
                       struct rp_error *error)
{
    if (!bytes)
        return true;
    pthread_mutex_lock(&budget->lock);
    const bool made = fits(budget, bytes, room_to_lend(budget), error);
    if (made) {
        reservation->bytes = bytes;
        rp_list_append(&budget->reservations, &reservation->link);
    }
    pthread_mutex_unlock(&budget->lock);
    return made;
}

void rp_budget_withdraw(struct rp_budget *budget, struct rp_reservation *reservation)
{
    if (!reservation->bytes)
        return;
    pthread_mutex_lock(&budget->lock);
    rp_list_remove(&reservation->link);
    reservation->bytes = 0;
    pthread_mutex_unlock(&budget->lock);
}
