/* `bare-read THREADS BYTES` prints, as JSON, how long so many threads take to read that much shared memory.
 * They are awake beforehand, take blocks as they become free, and do nothing with what they read. */
#include <float.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "common/util.h"

#define BLOCK_BYTES (256 * RP_KIB)
#define PAGE_BYTES (4 * RP_KIB)
#define CACHE_LINE 64
#define MOST_ABREAST 8
#define ROUNDS 31

struct reading {
    const volatile char *data;
    int64_t blocks;
    size_t abreast;
    atomic_int_fast64_t unclaimed, unread;
    atomic_bool is_over;
};

/* One load brings a whole line. A processor fetches ahead only within a page, so some are quicker with
 * several pages read abreast. */
static void read_block(const volatile char *block, size_t abreast)
{
    for (size_t pages = 0; pages < BLOCK_BYTES; pages += abreast * PAGE_BYTES)
        for (size_t line = 0; line < PAGE_BYTES; line += CACHE_LINE)
            for (size_t page = 0; page < abreast; page++)
                (void)block[pages + page * PAGE_BYTES + line];
}

static void read_blocks(struct reading *reading)
{
    for (int64_t left; reading->unclaimed > 0 && (left = reading->unclaimed--) > 0; reading->unread--)
        read_block(reading->data + (reading->blocks - left) * BLOCK_BYTES, reading->abreast);
}

static void *help(void *argument)
{
    struct reading *reading = argument;
    while (!reading->is_over)
        read_blocks(reading);
    return NULL;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_ms(struct reading *reading)
{
    double times[ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        const uint64_t start = rp_now_ns();
        reading->unread = reading->blocks;
        reading->unclaimed = reading->blocks;
        while (reading->unread > 0)
            read_blocks(reading);
        times[round] = (double)(rp_now_ns() - start) / RP_NS_PER_MS;
    }
    qsort(times, ROUNDS, sizeof *times, compare);
    return times[ROUNDS / 2];
}

int main(int count, char **words)
{
    const uint64_t threads = count == 3 ? strtoull(words[1], NULL, 10) : 0,
                   bytes = count == 3 ? strtoull(words[2], NULL, 10) : 0;
    if (!threads || threads > CPU_SETSIZE || !bytes) {
        fputs("usage: bare-read THREADS BYTES\n", stderr);
        return 2;
    }
    const uint64_t mapped = rp_round_up(bytes, BLOCK_BYTES);
    char *data = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) {
        perror("bare-read");
        return 1;
    }
    memset(data, 1, mapped);

    struct reading reading = {.data = data, .blocks = (int64_t)(mapped / BLOCK_BYTES)};
    pthread_t helpers[CPU_SETSIZE];
    uint64_t started = 0;
    while (started + 1 < threads && pthread_create(&helpers[started], NULL, help, &reading) == 0)
        started++;
    double best_ms = DBL_MAX;
    for (reading.abreast = 1; reading.abreast <= MOST_ABREAST; reading.abreast *= 2) {
        const double ms = median_ms(&reading);
        best_ms = ms < best_ms ? ms : best_ms;
    }
    printf("{\"threads\": %u, \"read_ms\": %g}\n", (unsigned)started + 1,
           best_ms * (double)bytes / (double)mapped);
    reading.is_over = true;
    while (started > 0)
        pthread_join(helpers[--started], NULL);
    return 0;
}
