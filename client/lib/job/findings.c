#include "client/lib/job/findings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"

#define MOST_FINDINGS 8

struct kept_finding {
    rowpipe_finding exported;
    char name[RP_MAX_NAME + 1], text[RP_NOTE_BYTES];
};

struct rp_findings {
    size_t count;
    struct kept_finding each[MOST_FINDINGS];
    const rowpipe_finding *list[MOST_FINDINGS]; /* filled from its end */
    struct rp_notes notes;
    const char *note_list[2 * RP_MAX_NOTES]; /* the plan's, and then those */
};

static struct rp_findings *findings_of(struct rp_client_result *result)
{
    return result->findings ? result->findings : (result->findings = calloc(1, sizeof *result->findings));
}

bool rp_result_add_finding(struct rp_client_result *result, const rowpipe_finding *finding,
                           const struct rp_notes *notes, struct rp_error *error)
{
    struct rp_findings *findings = findings_of(result);
    if (!findings)
        return rp_out_of_memory(error);
    rp_notes_merge(&findings->notes, notes);
    if (findings->count == MOST_FINDINGS)
        return true;
    struct kept_finding *kept = &findings->each[findings->count++];
    snprintf(kept->name, sizeof kept->name, "%s", finding->name);
    snprintf(kept->text, sizeof kept->text, "%s", finding->text);
    kept->exported = (rowpipe_finding){kept->name, finding->value, kept->text};
    findings->list[MOST_FINDINGS - findings->count] = &kept->exported;
    result->exported.findings = &findings->list[MOST_FINDINGS - findings->count];
    result->exported.finding_count = findings->count;
    return true;
}

void rp_result_describe_as(rowpipe_result *settled, const rowpipe_result *plan)
{
    settled->digest = plan->digest;
    settled->roles = plan->roles;
    settled->role_count = plan->role_count;
    settled->notes = plan->notes;
    settled->note_count = plan->note_count;
    settled->input_reads = rp_max(settled->input_reads, plan->input_reads);
}

static bool has_note(const char *const *notes, size_t count, const char *note)
{
    while (count && strcmp(notes[count - 1], note) != 0)
        count--;
    return count;
}

static void list_notes(rowpipe_result *result, struct rp_findings *findings)
{
    size_t count = rp_min(result->note_count, RP_COUNT(findings->note_list));
    for (size_t i = 0; i < count; i++)
        findings->note_list[i] = result->notes[i];
    for (size_t i = 0; i < findings->notes.count && count < RP_COUNT(findings->note_list); i++)
        if (!has_note(findings->note_list, count, findings->notes.lines[i]))
            findings->note_list[count++] = findings->notes.lines[i];
    result->notes = findings->note_list;
    result->note_count = count;
}

bool rp_result_add_notes(struct rp_client_result *result, const char *const *notes, size_t count,
                         struct rp_error *error)
{
    if (!count)
        return true;
    struct rp_findings *findings = findings_of(result);
    if (!findings)
        return rp_out_of_memory(error);
    for (size_t i = 0; i < count; i++)
        rp_notes_add(&findings->notes, notes[i]);
    list_notes(&result->exported, findings);
    return true;
}

void rp_result_replace(struct rp_client_result **plan, struct rp_client_result *settled)
{
    rp_result_describe_as(&settled->exported, &(*plan)->exported);
    if (settled->findings)
        list_notes(&settled->exported, settled->findings);
    if (settled->plan)
        rowpipe_result_free(&settled->plan->exported);
    settled->plan = *plan;
    *plan = settled;
}
