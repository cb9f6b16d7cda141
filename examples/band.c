/* Finds the delay of a burst in each of many rows, through shared memory.
 *
 *     cc band.c $(pkg-config --cflags --libs rowpipe) -lm -o band
 *     ./band [ADDRESS]
 */
#include <math.h>
#include <stdio.h>

#include <rowpipe.h>

enum { ROWS = 10000, LENGTH = 128 };

static const char chain[] = "dc | rfft | slice 30:40 | phasefit | pick delay";

static double true_delay(size_t row)
{
    return 40 + 48.0 * (double)row / ROWS;
}

/* A Gaussian burst, whose carrier lies in the middle of the chain's band. */
static void fill_row(float *row, double delay)
{
    for (int i = 0; i < LENGTH; i++) {
        const double t = i - delay;
        row[i] = (float)(100 + 50 * exp(-t * t / 72) * cos(2 * M_PI * 35 / LENGTH * t));
    }
}

static bool measure(rowpipe_connection *connection, rowpipe_error *error)
{
    /* The device reads and writes these where they lie. A real program keeps them for many jobs. */
    float *samples = rowpipe_alloc(connection, sizeof(float[ROWS][LENGTH]), error);
    float *delays = samples ? rowpipe_alloc(connection, sizeof(float[ROWS]), error) : NULL;
    if (!delays)
        return false;
    for (size_t row = 0; row < ROWS; row++)
        fill_row(samples + row * LENGTH, true_delay(row));

    const rowpipe_array input = {.data = samples, .type = ROWPIPE_F32, .rank = 2, .shape = {ROWS, LENGTH}};
    const rowpipe_job_options options = {
        .size = sizeof options,
        .result = delays,
        .result_size = sizeof(float[ROWS]),
    };
    rowpipe_result *result = rowpipe_run(connection, chain, &input, -1, &options, error);
    if (!result)
        return false;

    double squares = 0;
    for (size_t row = 0; row < ROWS; row++)
        squares += pow(delays[row] - true_delay(row), 2);
    printf("%d rows on %s in %.2f ms, with an rms error of %.1e samples\n", ROWS, result->device,
           (double)result->timings.total_ns / 1e6, sqrt(squares / ROWS));
    rowpipe_result_free(result);
    return true;
}

int main(int argc, char **argv)
{
    const rowpipe_connect_options options = {.size = sizeof options, .address = argc > 1 ? argv[1] : NULL};
    rowpipe_error error;
    rowpipe_connection *connection = rowpipe_connect(&options, &error);
    const bool done = connection && measure(connection, &error);
    if (!done)
        fprintf(stderr, "band: %s\n", error.message);
    rowpipe_close(connection); /* and its buffers with it */
    return done ? 0 : 1;
}
