#include "client/cli/command/progress.h"

#include <math.h>
#include <unistd.h>

#include "client/cli/command/print.h"
#include "client/cli/io/file.h"
#include "common/thread.h"

enum { FIRST_DRAW_MS = 250, REDRAW_MS = 100, BAR_WIDTH = 24 };

struct duration_text {
    char text[32];
};

static struct duration_text duration_text(double seconds)
{
    const unsigned whole = (unsigned)fmin(seconds, 1e9);
    struct duration_text out;
    if (whole < 3600)
        snprintf(out.text, sizeof out.text, "%u:%02u", whole / 60, whole % 60);
    else
        snprintf(out.text, sizeof out.text, "%u:%02u:%02u", whole / 3600, whole / 60 % 60, whole % 60);
    return out;
}

static void draw(const struct progress *progress)
{
    static const char full[BAR_WIDTH + 1] = "########################";
    const struct progress_counter *counter = &progress->counter;
    const char *activity = counter->activity;
    const uint64_t began_ns = counter->began_ns;
    const double seconds = (double)(rp_now_ns() - began_ns + 1) / 1e9;
    const double done = (double)counter->done, total = (double)counter->total, rate = done / seconds;
    char speed[32] = "";
    if (done > 0 && !counter->is_estimate)
        snprintf(speed, sizeof speed, ", %.1f MB/s", rate / 1e6);
    if (done == 0 || done >= total)
        print_progress("%s%s%s, %s so far", progress->prefix, activity, speed, duration_text(seconds).text);
    else
        print_progress("%s%s [%-*.*s] %2d%%%s, %s left", progress->prefix, activity, BAR_WIDTH,
                       (int)(BAR_WIDTH * done / total), full, (int)(100 * done / total), speed,
                       duration_text(ceil((total - done) / rate)).text);
}

static bool stops_within(struct progress *progress, long ms)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    const long ns = until.tv_nsec + ms * 1000000;
    until = (struct timespec){until.tv_sec + ns / 1000000000, ns % 1000000000};
    return sem_timedwait(&progress->stop, &until) == 0;
}

static void *keep_drawing(void *context)
{
    struct progress *progress = context;
    if (stops_within(progress, FIRST_DRAW_MS))
        return NULL;
    do
        draw(progress);
    while (!stops_within(progress, REDRAW_MS));
    print_progress_end();
    return NULL;
}

/* Nothing else needs cleaning up: unfinished outputs have no names, and the daemon cancels a lost client's
 * job. */
static void wipe_and_die(int number)
{
    static const char wipe[] = "\r\033[K";
    (void)!write(STDERR_FILENO, wipe, sizeof wipe - 1);
    raise(number);
}

void progress_show(struct progress *progress, const char *activity)
{
    counter_start(&progress->counter, activity, 0);
    if (progress->showing || !isatty(STDERR_FILENO))
        return;
    sem_init(&progress->stop, 0, 0);
    progress->showing = rp_thread_start(&progress->thread, keep_drawing, progress) == 0;

    sigaction(SIGINT, NULL, &progress->usual_interrupt);
    if (progress->showing && progress->usual_interrupt.sa_handler == SIG_DFL)
        sigaction(SIGINT, &(struct sigaction){.sa_handler = wipe_and_die, .sa_flags = SA_RESETHAND}, NULL);
}

void progress_hide(struct progress *progress)
{
    if (!progress->showing)
        return;
    sem_post(&progress->stop);
    pthread_join(progress->thread, NULL);
    sem_destroy(&progress->stop);
    sigaction(SIGINT, &progress->usual_interrupt, NULL);
    progress->showing = false;
}
