/* rowpipe run: a job for each input, one after another, on one connection. */
#include <limits.h>

#include "client/cli/command/failures.h"
#include "client/cli/run/report.h"

static bool run_input(struct run_context *run, size_t index, struct failures *failures,
                      struct rp_error *error)
{
    struct file_job job = {
        .run = run,
        .path = run->arguments->words[1 + index],
        .output_paths = run->destinations.paths + index * run->arguments->output_count,
    };
    if (run->input_count > 1)
        snprintf(run->progress.prefix, sizeof run->progress.prefix, "%zu/%zu ", index + 1, run->input_count);
    bool done = job_compute(&job, error);
    if (done || run->failed_for_all)
        failures_flush(failures);
    done = done && report_job(&job, error) && job_check_complete(&job, error);
    job_close(&job);
    if (!done && !run->failed_for_all)
        failures_add(failures, job.path, error);
    return !run->failed_for_all;
}

static bool run_inputs(struct run_context *run, struct rp_error *error)
{
    struct failures failures = {.inputs = run->input_count, .json = run->arguments->given[FLAG_JSON]};
    /* Once standard output fails there is nobody to report to, and main says so. */
    for (size_t each = 0; each < run->input_count && fflush(stdout) == 0; each++) {
        if (run_input(run, each, &failures, error))
            continue;
        if (run->input_count > 1)
            rp_error_prefix(error, "stopped at input %zu of %zu: ", each + 1, run->input_count);
        return false;
    }
    return failures_end(&failures, error);
}

static bool run_chain(const struct arguments *arguments, struct rp_error *error)
{
    struct run_context run = {
        .arguments = arguments, .chain = arguments->words[0], .input_count = arguments->word_count - 1};
    const bool done =
        arguments_check_raw(arguments, error) &&
        destinations_plan(&run.destinations, arguments, arguments->words + 1, run.input_count, error) &&
        run_inputs(&run, error);
    destinations_free(&run.destinations);
    operands_close(&run.operands);
    daemon_close(&run.daemon);
    return done;
}

static const struct poptOption flags[] = {
    OUTPUT_FLAG, PICTURE_FLAGS, STORAGE_FLAGS, WITH_FLAG,    AXIS_FLAG,    COORDS_FLAG, PRECISION_FLAG,
    INPUT_FLAGS, DEADLINE_FLAG, JSON_FLAG,     DAEMON_FLAGS, STRIPES_FLAG, LAST_FLAGS,
};

const struct command run_command = {
    .name = "run",
    .usage = "CHAIN INPUT... [-o FILE]... [FLAG]...",
    .summary = "Run a chain on every row or plane of each file",
    .help = "An INPUT is .npy, .npz, MATLAB, HDF5, TIFF, PNG, JPEG, a folder of frames, WAV,\n"
            "a text table or raw data, gzipped or not, and - is standard input. FILE#NAME\n"
            "picks one of several arrays, and FOLDER#proj_* some frames. An index may follow,\n"
            "as in NumPy: 'movie.tif[::2, 10:50]'. An operand is written the same way, or if\n"
            "raw as --with NAME:TYPE:SHAPE=FILE. One with no --with is sought in the input.\n"
            "With N first in --shape, as in Nx480x640, items are taken as they come, until\n"
            "the input ends or Ctrl-C is pressed, and .raw and .csv outputs grow meanwhile.\n\n"
            "An output is .npy, .mat, .h5, .tif, .csv, .wav, .raw, or a picture as .png.\n"
            "-o -.csv writes CSV to standard output. In an output's path, {} is the input's\n"
            "name, and FOLDER/ means FOLDER/{}.npy. Without -o, a small result is printed,\n"
            "and a large one is summarised.\n\n"
            "Example:\n"
            "  rowpipe run 'dc | rfft | slice 30:40 | phasefit | pick delay' \\\n"
            "      stack.tif --axis 0 -o delays.npy -o delays.png\n"
            "  rowpipe run 'rfft | abs' 'scan.mat#exp_data.time_data' --axis 0 -o spectra.h5\n"
            "  rowpipe run 'fft2 | abs | peak2' frames.mat --axis 0,1\n"
            "  rowpipe run 'sub @dark' day/*.tif --axis 0 --with dark=dark.npy -o clean/\n"
            "  rowpipe run spectrum *.wav --coords -o 'out/{}.csv' -o 'out/{}.png' --log\n",
    .least_words = 2,
    .most_words = UINT_MAX,
    .flags = flags,
    .takes_live_input = true,
    .run = run_chain,
};
