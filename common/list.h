/* An intrusive, circular, doubly linked list. Heads and members are both an rp_link. */
#pragma once

#include <stdbool.h>

#include "common/util.h"

struct rp_link {
    struct rp_link *previous, *next;
};

static inline void rp_list_init(struct rp_link *link)
{
    link->previous = link->next = link;
}

/* Of a member: true when it is in no list. */
static inline bool rp_list_empty(const struct rp_link *head)
{
    return head->next == head;
}

/* Given a member in place of the head, this inserts before it. */
static inline void rp_list_append(struct rp_link *head, struct rp_link *link)
{
    link->previous = head->previous;
    link->next = head;
    head->previous->next = link;
    head->previous = link;
}

/* Harmless on an initialised member that is in no list. */
static inline void rp_list_remove(struct rp_link *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    rp_list_init(link);
}

/* Removes and returns the first member of a list that is not empty. */
static inline struct rp_link *rp_list_pop(struct rp_link *head)
{
    struct rp_link *first = head->next;
    head->next = first->next;
    first->next->previous = head;
    rp_list_init(first);
    return first;
}

/* The body may remove the member at hand, and no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `link` is being declared. */
#define RP_LIST_EACH(link, head)                                                          \
    for (struct rp_link *link = (head)->next, *link##_after = link->next; link != (head); \
         link = link##_after, link##_after = link->next)
/* NOLINTEND(bugprone-macro-parentheses) */
