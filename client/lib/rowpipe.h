/* librowpipe: the client of rowpiped, which applies one chain of operations to every row of an array.
 *
 *     rowpipe_error error;
 *     rowpipe_connection *connection = rowpipe_connect(NULL, &error);
 *     rowpipe_array rows = {.data = samples, .type = ROWPIPE_F32, .rank = 2, .shape = {160000, 128}};
 *     const char *chain = "dc | rfft | slice 30:40 | phasefit | pick delay";
 *     rowpipe_result *result = rowpipe_run(connection, chain, &rows, -1, NULL, &error);
 *     const float *delays = result->array.data;
 *     ...
 *     rowpipe_result_free(result);
 *     rowpipe_close(connection);
 *
 * examples/band.c is a whole program.
 *
 * Errors. A function that fails returns NULL or false and fills `error`, which may be NULL. A job's failure
 * is not its connection's: the connection stays usable, and connects again by itself if it was lost.
 *
 * Retries. A job that loses its connection, or that the daemon ends as worth another try (ROWPIPE_BUSY or
 * ROWPIPE_UNAVAILABLE), is run again up to three times, over about a second, unless its input is spent: see
 * "In place" and "Streaming". That hides a daemon's restart after a fault: the new connection waits for it,
 * and shared buffers and kept operands are handed over again. rowpipe_connect likewise retries if the daemon
 * turns it away as busy or hangs up, but not if there is none, or it stays silent.
 *
 * Threads. A connection, with its jobs, belongs to one thread at a time: lock round every call,
 * rowpipe_cancel too, or use one for each thread. Results belong to no connection. The library keeps no
 * global state but a count of forks, and raises no signal. Its own threads block every signal. Those for
 * "Striping" never call back, and end in rowpipe_close. They stay behind in a fork, where the child should
 * close the connection and open its own. The only others are a stream's `read_threads`, and those that
 * fill a live input.
 *
 * Growth. A struct of options begins with its own size, and zero is the default of every other field. Write
 * `rowpipe_job_options options = {.size = sizeof options, ...}`, or pass NULL. A library that is older than a
 * field refuses any other value there. Structs that the library allocates may gain fields at their end, and
 * enums may gain values. These never change: rowpipe_error, rowpipe_array, rowpipe_operand, rowpipe_axes,
 * rowpipe_timings, rowpipe_interest and rowpipe_piece. */
#ifndef ROWPIPE_H
#define ROWPIPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* The library's release, as "0.1.0". */
const char *rowpipe_get_release(void);

/* ---- Errors ---- */

typedef enum rowpipe_code {
    ROWPIPE_OK = 1,
    ROWPIPE_INVALID,     /* a bad chain, shape or argument */
    ROWPIPE_LIMIT,       /* past a limit, which the message names */
    ROWPIPE_BUSY,        /* the daemon has no room now; try again */
    ROWPIPE_UNAVAILABLE, /* no daemon, or it went away; try again */
    ROWPIPE_CANCELLED,
    ROWPIPE_PROTOCOL, /* the two sides do not understand each other */
    ROWPIPE_FAILED,   /* the device or the system failed */
    ROWPIPE_EXPIRED,  /* the job's deadline passed */
    ROWPIPE_DENIED,   /* a missing or wrong token, or a certificate that fails; never retried */
} rowpipe_code;

typedef struct rowpipe_error {
    rowpipe_code code;
    char message[512];
} rowpipe_error;

/* ---- Arrays ---- */

#define ROWPIPE_MAX_RANK 8

/* In the machine's byte order. A complex sample is its real part, then its imaginary part. */
typedef enum rowpipe_type {
    ROWPIPE_BOOL = 1,
    ROWPIPE_I8,
    ROWPIPE_U8,
    ROWPIPE_I16,
    ROWPIPE_U16,
    ROWPIPE_I32,
    ROWPIPE_U32,
    ROWPIPE_I64,
    ROWPIPE_U64,
    ROWPIPE_F16,
    ROWPIPE_F32,
    ROWPIPE_F64,
    ROWPIPE_C64,
    ROWPIPE_C128,
} rowpipe_type;

/* A contiguous array. It describes memory, and does not own it. */
typedef struct rowpipe_array {
    void *data;
    rowpipe_type type;
    unsigned rank;
    uint64_t shape[ROWPIPE_MAX_RANK];
    bool fortran; /* the first axis varies fastest, as in MATLAB; otherwise the last does, as in C */
} rowpipe_array;

/* The size of its data; 0 if it is not a valid array. */
uint64_t rowpipe_array_bytes(const rowpipe_array *array);

/* ---- Connections ----
 *
 * Striping. One thread fills only one socket. So a job that must send or receive 8 MiB or more is cut into
 * ranges of rows, which worker threads take as they become free, each on a socket of its own. Those are
 * opened when first needed, and kept. The connection's own socket gets the plan, and does the work only if no
 * worker can. Results are as from one socket, but for the last bit of a total, which still repeats from run
 * to run.
 *
 * A job is not striped if each range would repeat too much: a halo, shared operands or kept ones. One whose
 * input is small or in shared memory is striped for its result's sake, if its options give the result's
 * memory or the connection's last result was large too.
 *
 * Several daemons. Large jobs spread over all of them, even from shared memory, so a slow one does less. A
 * range whose daemon dies goes to another, even from a pipe, unless it had begun to run in place. So does one
 * that has taken a second, and eight times as long as any other, while another daemon is well. Daemons
 * that disagree on a chain, as by their presets, fail the job as ROWPIPE_PROTOCOL. All else goes to one
 * daemon: the first that answers, and when that is lost, the next. That includes a large job's plan, and
 * only a deadline ends a wait on that daemon. */

#define ROWPIPE_MAX_ADDRESSES 64
#define ROWPIPE_MAX_STRIPES 64

typedef struct rowpipe_connection rowpipe_connection;

typedef struct rowpipe_connect_options {
    size_t size;
    /* "unix:PATH", "tcp:HOST:PORT" or "tls:HOST:PORT", or several with commas between them, of which one that
     * answers is enough. The default is $ROWPIPE_ADDRESS, or else the user's own socket, where only a daemon
     * of this user's or of root's is trusted. A host's name is looked up once. */
    const char *address;
    /* How long to wait for the daemon to answer the hello. The default is 30 s. */
    unsigned timeout_ms;
    /* For a daemon that asks for one. The default is $ROWPIPE_TOKEN, and "" is none. It is copied, and
     * appears in no message. Over "tcp:" it travels unencrypted. */
    const char *token;
    /* Over "tls:", the daemon's certificate must always bear the address's HOST, and lead to an authority in
     * this PEM file. The default is $ROWPIPE_CA_FILE, or else the system's store. It is read once. */
    const char *ca_file;
    /* The sockets that a large job is spread over, for all the daemons together; 1 turns striping off. The
     * default is half the cores, from 1 to 8, rounded up to as many for each daemon. */
    unsigned stripes;
    /* A way out of the calls that block, such as rowpipe_explain or rowpipe_alloc, for a caller that is being
     * cancelled. It is asked on the calling thread, after each second in which the daemon was silent. If it
     * returns true, the call fails. The connection may be dropped for that, and its other jobs retried. */
    bool (*should_stop)(void *stop_context);
    void *stop_context;
} rowpipe_connect_options;

rowpipe_connection *rowpipe_connect(const rowpipe_connect_options *options, rowpipe_error *error);

/* Ends the connection, and frees the jobs not yet waited for and the shared buffers. NULL is harmless. */
void rowpipe_close(rowpipe_connection *connection);

/* Of the daemon that it uses now, or will try next. The text lasts until rowpipe_close. */
const char *rowpipe_connection_address(const rowpipe_connection *connection);

/* How many retries it has made so far, of jobs and of anything else, whatever came of them. */
uint64_t rowpipe_connection_retries(const rowpipe_connection *connection);

/* ---- Shared memory ----
 *
 * An input, an operand or a result that lies anywhere inside a shared buffer never crosses the socket: the
 * device reads and writes it where it lies, provided that it is aligned to the size of its samples and need
 * not be put in another order. Otherwise, and over TCP or TLS, it is ordinary memory, and works all the
 * same. A buffer takes milliseconds to make, so keep it for many jobs.
 *
 * A child that is forked shares the buffers made before it, and a daemon's death or restart changes nothing
 * about a buffer. But the library may have to hang up on a daemon that still lives, as on one that is silent
 * past a deadline, while a result is on its way into a buffer. That daemon might go on writing, so:
 *
 * - If `result` and `result_size` cover the whole buffer, and the process has not forked since it was made,
 *   the library moves it to fresh pages at the same address. Nobody else can have been writing there.
 * - Otherwise a move could lose another thread's or process's writes. The buffer stays, and the job fails as
 *   ROWPIPE_UNAVAILABLE, saying that the daemon may still write to the result's memory. The rest of the
 *   buffer is unharmed, but later jobs refuse all of it.
 *
 * So give each result a buffer of its own. */

/* Returns zeroed memory, aligned to a page, which lasts until rowpipe_free or rowpipe_close. */
void *rowpipe_alloc(rowpipe_connection *connection, size_t size, rowpipe_error *error);

/* No job in flight may be using the buffer. NULL is harmless. */
void rowpipe_free(rowpipe_connection *connection, void *buffer);

/* As rowpipe_free, but the memory stays, as ordinary memory that outlasts the connection. The caller ends it
 * with munmap. */
void rowpipe_unshare(rowpipe_connection *connection, void *buffer);

/* ---- Arrays on a GPU ----
 *
 * With `gpu` in a job's options, its input, its result's memory and each of its operands may lie on the host
 * or on the daemon's GPU. The library opens libcuda then, and not before, to ask which. The daemon must be on
 * a Unix socket, and the memory must come from cudaMalloc: CUDA cannot hand managed, stream-ordered or
 * cuMemMap memory to another process. A job that would have to gather such an array into another order is
 * refused, as is a stencil in place. rowpipe_keep takes host memory alone. Such a job is never striped.
 *
 * Submitting the job waits for `gpu_stream`. Once the job has ended, any stream may use its result.
 *
 * The whole allocation round an array is shared when a job first uses it, which takes up to a few
 * milliseconds, and stays shared for later jobs. At the daemon's limits.regions, the one longest unused makes
 * way. The caller may free an allocation that no job is using, but the GPU gets it back only when the library
 * notices, as it next shares one, or after rowpipe_release_gpu_memory or rowpipe_close.
 *
 * If the connection is lost while a result is on its way to the GPU, the job is not retried. It fails as
 * ROWPIPE_UNAVAILABLE, and a daemon that still lives may yet write to that memory. */

/* Has the daemon let go of every allocation that no job is using. It does not wait for that. */
void rowpipe_release_gpu_memory(rowpipe_connection *connection);

/* ---- Operands ----
 *
 * A chain names an array as @name. Its shape tells how it is read (docs/chains.md): one row or one value for
 * each input row, which is streamed beside the input, or all of it for every row, which is shared and sent
 * once. It may have any type and either order. A streamed one is fastest in the input's order, since
 * otherwise it is gathered into that, a chunk at a time. */

#define ROWPIPE_MAX_OPERANDS 16 /* that one job brings */

typedef struct rowpipe_operand {
    const char *name; /* without the @ */
    rowpipe_array array;
} rowpipe_operand;

/* How a chain reads an operand. Two steps may differ, so it may be both shared and streamed. */
typedef struct rowpipe_role {
    bool shared;
    uint64_t streamed_length; /* its samples for each input row; 0 if it is not streamed */
} rowpipe_role;

/* Keeps a copy of an operand that all rows share, such as a reference spectrum, on the daemon's device, and
 * waits until it is there. Any later job on this connection may name it without sending it, and none has to.
 * It replaces a kept operand of the same name, for jobs submitted from now on, and a job's own operand hides
 * it. It outlasts a lost connection, since the library has a copy too. A failure changes nothing.
 *
 * Should a later daemon refuse it, jobs fail with an error that names it, until it is forgotten. */
bool rowpipe_keep(rowpipe_connection *connection, const rowpipe_operand *operand, rowpipe_error *error);

/* Jobs already submitted still have it, in their retries too. It fails if nothing of that name is kept. */
bool rowpipe_forget(rowpipe_connection *connection, const char *name, rowpipe_error *error);

/* ---- Jobs ----
 *
 * Row order. Rows are numbered in C order over the other axes, which matters to `stencil` and to `map` with
 * `row`. A Fortran array numbers them differently once two of those axes are longer than 1. For such a chain
 * the library then gathers the rows in C order and scatters the result, which is right but slower.
 *
 * In place. The result's memory may be the input's own, if each row's result lies exactly on that row: as
 * many bytes in a row, as many samples too unless rows are contiguous, and no `total`. Any other overlap of
 * the result with the input or an operand is refused before anything is overwritten. Once such a job has
 * begun it is never retried, and if it fails, its error says that the data is spent.
 *
 * Planes. With `planes` in its options, a job's items are planes, whose rows run along `axis` and follow one
 * another along `down_axis`. A chain that needs planes, such as "fft2", takes an `axis` of -1 to mean the
 * last two. Wherever this header counts rows, such a job counts planes: each is one long row, with its
 * samples in the order in which they lie in the array. So is each plane of a result, as of "frames 256".
 * Planes whose axes are not neighbours are gathered, and their results scattered, which is slower.
 *
 * Volumes. A step such as `fbp` or `render` gathers: it takes all the input's items, and then gives items of
 * its own. So the input's other axes are gone, and the result is in C order. Its items lie along its first
 * axis, unless it is a lone one. A stream's `write` gets those as its rows, only after the last `read`.
 *
 * First looks. Some steps need a job to run before theirs: `rings` needs the mean of all views, `center=auto`
 * the axis, and `absorb` the mean of a stack of flats. The library runs those by itself, within the job's
 * deadline. A stack is read whole, and may pass the daemon's limit on operands. A look at the input reads
 * that once more, so it is refused for live input, a partial job and a stream that cannot start again. The
 * error gives the command that finds the value.
 *
 * Slabs. A volume that is too large for its device is made a slab of slices at a time, and the input is read
 * again for each. The slabs are shared among the daemon's devices, and among all the connection's daemons. A
 * stream still gets its slices in order, so a slab that is made early waits in memory. The job is refused if
 * a later step needs all of the volume, as `render` does, or if the input cannot be read again. */

/* The axes along which an array's items lie: two for planes, one for rows, and none for single values. With
 * fewer than two, `down` is `across`. */
typedef struct rowpipe_axes {
    unsigned count, down, across;
} rowpipe_axes;

typedef enum rowpipe_precision {
    ROWPIPE_PRECISION_BY_TYPE, /* double for f64, c128 and integers of 32 bits or more; otherwise single */
    ROWPIPE_PRECISION_F32,
    ROWPIPE_PRECISION_F64,
} rowpipe_precision;

typedef struct rowpipe_job_options {
    size_t size;
    rowpipe_precision precision;
    /* Where the result goes, and the room there; rowpipe_explain tells how much it needs. The input's data
     * runs the job in place. By default the library allocates it. */
    void *result;
    size_t result_size;
    /* At most this many rows in a chunk. By default the daemon chooses. */
    uint64_t chunk_rows;
    /* The chain must name each of them. Their data, like the input's, is the job's until it has ended. */
    const rowpipe_operand *operands;
    size_t operand_count;
    /* The job ends as ROWPIPE_EXPIRED unless it is done this long after it was submitted, with all its
     * waiting and its retries. If the daemon has not ended it a second later, the library drops the
     * connection, and retries the other jobs. By default there is no deadline. */
    unsigned deadline_ms;
    /* After rowpipe_cancel the daemon has one second to end the job, as after a deadline. By default the
     * library waits for as long as that takes. */
    bool bounded_cancel;
    /* Some of the job's arrays may lie in a GPU's memory: see "Arrays on a GPU". */
    bool gpu;
    /* The cudaStream_t or CUstream whose work comes before the job. By default, CUDA's default stream. */
    void *gpu_stream;
    /* An earlier result's digest. The job is refused as ROWPIPE_INVALID if the chain now stands for other
     * steps, as after a preset was reloaded. Give it if the job was arranged by what rowpipe_explain told. */
    uint64_t digest;
    /* These two are for a caller that spreads one total over several jobs. A partial job stops at the chain's
     * `total`, and its result is the sums in double, undivided even for a mean. */
    bool partial;
    /* With an origin, the input is the finished total of that array along this axis, and only the steps after
     * `total` run. Give the whole job's chain, precision and operands. The origin needs no data, and nor does
     * an operand that those steps do not read. */
    int origin_axis;
    const rowpipe_array *origin;
    /* The items are planes: see "Planes". With an origin, these two describe that. */
    bool planes;
    int down_axis;
    /* Told how much of a job that gathers is done, from 0 to 1: see "Volumes". It is called within the
     * library's calls on this connection, and must make none itself. A retry starts again from 0. */
    void (*progress)(void *context, double done);
    void *progress_context;
} rowpipe_job_options;

/* The daemon's own times. Stages are summed over chunks, which overlap, so they may exceed the total. That of
 * a striped job is measured here, from the plan to the last range's end. */
typedef struct rowpipe_timings {
    uint64_t total_ns, queue_ns, upload_ns, compute_ns, download_ns;
    uint64_t chunks;
} rowpipe_timings;

/* One step of a chain, and the array after it. */
typedef struct rowpipe_step {
    const char *text;
    rowpipe_array array; /* with no data, except from rowpipe_inspect */
    double start, step;
    const char *const *columns;
    size_t column_count;
    bool fused;      /* a GPU runs it inside the fused kernel */
    uint64_t height; /* these four are as in a result */
    double down_start, down_step;
    rowpipe_axes axes;
    /* It stands for all the input's rows, since it totals or gathers them, or follows a step that does. */
    bool is_total;
    /* From rowpipe_inspect alone, for `fit` and `fit2`: the fitted curve, which has the shape and the
     * coordinates of the step before. Otherwise NULL. */
    const rowpipe_array *curve;
} rowpipe_step;

typedef enum rowpipe_total {
    ROWPIPE_TOTAL_NONE, /* each row has its own result */
    ROWPIPE_TOTAL_SUM,
    ROWPIPE_TOTAL_MEAN,
} rowpipe_total;

/* A number that a first look has found in the input. */
typedef struct rowpipe_finding {
    const char *name; /* of the option that it settled: "center" */
    double value;
    const char *text; /* for the user: "the axis is at column 295.85" */
} rowpipe_finding;

typedef struct rowpipe_result {
    /* In the input's order. The result's axes take the places of the input's. Where their number changes,
     * they stand at the first one's place. A total drops all the others, and if it is a plane, is always in C
     * order. */
    rowpipe_array array;
    uint64_t row_length;        /* samples in one row or whole plane of it; 1 for a single value */
    double start, step;         /* column j lies at the coordinate start + j * step */
    const char *const *columns; /* their names, if they have any */
    size_t column_count;
    uint64_t chunk_rows;              /* the most rows in a chunk, or in a stream's piece */
    const rowpipe_step *const *steps; /* from rowpipe_explain alone */
    size_t step_count;
    const char *device; /* what ran the job; unlike devices are joined by " + " */
    rowpipe_timings timings;

    /* How the chain reads its arrays, for a caller that plans a stream. */
    bool row_order_matters;           /* it depends on how the rows are numbered */
    uint64_t halo_before, halo_after; /* the neighbouring rows that a row's result depends on */
    rowpipe_total total;              /* the result is one row, for the whole array */
    const rowpipe_role *const *roles; /* one for each of the options' operands */
    size_t role_count;

    /* Lines for the user, each beginning with "note: ", where the job is valid but probably a mistake. */
    const char *const *notes;
    size_t note_count;

    /* Of the chain's steps, with presets expanded. All of one job's rows come from the same steps. */
    uint64_t digest;

    /* If steps follow the total, the row that they start from: in double, with one axis and no data.
     * Otherwise its rank is 0. */
    rowpipe_array total_row;

    /* The rows in each of the result's planes, which are row_length / height wide; 0 if it has no planes. */
    uint64_t height;
    double down_start, down_step; /* row i of a plane lies at the coordinate down_start + i * down_step */
    rowpipe_axes axes;            /* of `array` */
    rowpipe_axes input_axes;      /* which tell whether the default axis meant planes */

    /* If the chain starts with `frames` or `welch`, after any `coords`, the row is a recording, which is cut
     * into windows of so many samples, `hop` apart. Otherwise both are 0. rowpipe_explain describes a
     * recording of any length. Past the limit on a row, only rowpipe_run and live input can run it. */
    uint64_t window, hop;
    /* From rowpipe_live_result alone: it all comes as one piece, when the input has ended. */
    bool waits_for_end;

    bool gathers;      /* see "Volumes" */
    double slice_step; /* if the result's items are a volume's slices, the distance between them; else 0 */

    /* See "First looks". The input is read so many times, which is 1 for most chains. Findings come only with
     * the result of a job that has run, whose notes may then say more than its plan's. */
    unsigned input_reads;
    bool shape_is_guess; /* from rowpipe_explain alone: a look will settle the width of the result's planes */
    const rowpipe_finding *const *findings;
    size_t finding_count;
} rowpipe_result;

/* Frees the result, and its data if the library allocated that. NULL is harmless. */
void rowpipe_result_free(rowpipe_result *result);

/* Runs the chain on every row of the input, and waits. A row runs along `axis`, where -1 is the last. A
 * recording on the host that is too long for one job runs in batches, as "Live input" describes. */
rowpipe_result *rowpipe_run(rowpipe_connection *connection, const char *chain, const rowpipe_array *input,
                            int axis, const rowpipe_job_options *options, rowpipe_error *error);

/* Checks the chain and describes its result and its steps. No data moves, and neither the input nor an
 * operand needs any. */
rowpipe_result *rowpipe_explain(rowpipe_connection *connection, const char *chain, const rowpipe_array *input,
                                int axis, const rowpipe_job_options *options, rowpipe_error *error);

/* ---- Many jobs at once ----
 *
 * But for a long recording, rowpipe_run is rowpipe_submit, then rowpipe_wait. Jobs take turns by chunk, and
 * end in any order. Any number may be submitted: those past the daemon's limit are held back here.
 *
 * A job moves while some call on its connection is waiting or polling. One that is all in shared memory runs
 * by itself once it is sent, which is at once unless other jobs are queueing for the connection. So does a
 * striped one, once a call has received its plan: its memory may be read and written between calls.
 *
 * On four cores or more, a wait spins for up to 200 us round the time when the job should end, going by the
 * last one. $ROWPIPE_SPIN, "yes" or "no", overrules the count of cores. */

typedef struct rowpipe_job rowpipe_job;

/* Does not wait. The arguments are copied, but the data of the input and the operands, and the result's
 * memory, are the job's until rowpipe_wait returns. */
rowpipe_job *rowpipe_submit(rowpipe_connection *connection, const char *chain, const rowpipe_array *input,
                            int axis, const rowpipe_job_options *options, rowpipe_error *error);

/* Moves the connection's jobs along until this one has ended, the time is up, or a signal is caught. Returns
 * whether it has ended. A timeout of 0 never waits, and one of -1 never expires. */
bool rowpipe_poll(rowpipe_job *job, int timeout_ms);

/* Moves nothing, so after one poll it can be asked of every job without ending another. */
bool rowpipe_has_ended(const rowpipe_job *job);

/* Waits for the job's end, through signals too, and frees the job. However it ended, nothing writes to the
 * result's memory any more, unless its error says so: see "Shared memory". After a failure, that memory holds
 * nothing of use. */
rowpipe_result *rowpipe_wait(rowpipe_job *job, rowpipe_error *error);

/* Asks the job to end soon, as ROWPIPE_CANCELLED unless it finishes first. It must still be waited for. */
void rowpipe_cancel(rowpipe_job *job);

/* For an event loop: wait for `events` (poll's) on `descriptor` for at most `timeout_ms`, call rowpipe_poll
 * with a timeout of 0 on a job that has not ended, and ask again, since all three change. Any call on the
 * connection may end any of its jobs. */
typedef struct rowpipe_interest {
    int descriptor; /* -1 while the connection is lost, or has no job */
    short events;
    int timeout_ms; /* -1 for no limit */
} rowpipe_interest;

rowpipe_interest rowpipe_connection_interest(const rowpipe_connection *connection);

/* ---- Streaming ----
 *
 * A stream passes an array of any size through a few chunks of memory, in pieces of whole rows, in order. A
 * striped one takes two chunks each way for each daemon, and still calls back in order, on the caller's
 * thread. A repeatable one of 16 MiB or more, to a single daemon on a Unix socket, is not striped. Its
 * pieces lie in a shared buffer of at most 64 MiB, which the connection keeps for its next stream.
 *
 * Seen as (outer, length, inner), with the axis in the middle and a Fortran array's axes reversed, row r lies
 * at outer index r / inner and inner index r % inner. A piece holds, for each outer index that it touches, a
 * block of (length, its rows) in C order. So where rows are contiguous, a piece is just those rows, one after
 * another. Two neighbouring axes of planes count as one. Planes whose axes are not neighbours lie in a piece
 * whole, one after another, and so do their results. A stream of planes must say so in its options, since
 * its callbacks must know: it is refused if only its chain does.
 *
 * Without `read_threads`, each array's pieces follow one another and never repeat a row, even under
 * a stencil, so a pipe can feed them. Pieces of the input and of the result need not begin at the same rows.
 * With no halo, they hold whole outer indices if the result's chunk_rows does.
 *
 * A stream cannot gather. So a Fortran stream is refused, before `begin`, if row order matters to its chain
 * and two of its other axes are longer than 1. rowpipe_explain tells that beforehand.
 *
 * A callback must not call the library on this connection. To fail the job, it fills `error` and returns
 * false. */

#define ROWPIPE_WHOLE UINT64_MAX

typedef struct rowpipe_stream {
    size_t size;
    void *context;
    /* Optional. Told what the result will be, without data, before any piece of it. A retry does not repeat
     * it. Only first looks read before this. */
    bool (*begin)(void *context, const rowpipe_result *result, rowpipe_error *error);
    /* Fills `piece` with these rows of the input. */
    bool (*read)(void *context, uint64_t first_row, uint64_t rows, void *piece, rowpipe_error *error);
    /* Takes these rows of the result. They count only once the job has succeeded. A total comes once, as row
     * 0, even of an input with no rows. */
    bool (*write)(void *context, uint64_t first_row, uint64_t rows, const void *piece, rowpipe_error *error);
    /* The callbacks can start again from row 0, so the job may be retried after its first piece. */
    bool repeatable;
    /* Needed if an operand has no data. `operand` is its index among the options'.
     *
     * If its role is only streamed, this fills `piece` with what belongs to these rows of the input: the
     * role's streamed_length samples for each, laid out as the input's piece is, whatever the operand's own
     * order.
     *
     * If it is shared, this is called once, with `rows` ROWPIPE_WHOLE, for all of it in its own order.
     *
     * A job with no rows reads no operand. */
    bool (*read_operand)(void *context, size_t operand, uint64_t first_row, uint64_t rows, void *piece,
                         rowpipe_error *error);
    /* A callback may wait for long, as on a pipe. Each piece is then read before it is sent, as a job of its
     * own, so that no pause counts against the daemon's limits.stall. That rules out the shared buffer. A job
     * that gathers stays one job, and holds its volume meanwhile. So its pause does count while some other
     * job lacks room for a volume. */
    bool may_pause;
    /* `read` and `read_operand` can give any rows again, in any order, whatever `write` can do. This or
     * `repeatable` is needed where input_reads is more than 1. Only with this are slabs made side by side. */
    bool rereadable;
    /* Where the pieces lie in a shared buffer, the library may start so many threads, up to 64, to read them.
     * `read` and `read_operand` are then called on several threads at once, for pieces in any order, and
     * while `write` runs. Under a stencil those pieces overlap, and exceed chunk_rows by the halo. Of several
     * failures, the job gets that of the earliest rows. `begin` and `write` still come in order on the
     * caller's thread, and no call outlasts rowpipe_run_stream. */
    size_t read_threads;
} rowpipe_stream;

/* As rowpipe_run, but neither the input nor the result has data: it all goes through the callbacks. An
 * operand may have data or not. */
rowpipe_result *rowpipe_run_stream(rowpipe_connection *connection, const char *chain,
                                   const rowpipe_array *input, int axis, const rowpipe_stream *stream,
                                   const rowpipe_job_options *options, rowpipe_error *error);

/* ---- Live input ----
 *
 * A live input is an array in C order that arrives over time, item by item along its first axis, and may
 * never end. A producer puts its bytes in, and a consumer takes the results out, in order, each as soon as
 * the items that it needs have come. Joined along their first axis, the pieces are the result of one job on
 * the whole array, so `stencil`, `total` and `row` in `map` carry on across items.
 *
 *     rowpipe_array frames = {.type = ROWPIPE_U16, .rank = 3, .shape = {ROWPIPE_UNKNOWN, 480, 640}};
 *     rowpipe_live *live = rowpipe_live_open(connection, "fft2 | abs | peak2", &frames, -1, NULL, &error);
 *
 *     while (grab(frame))                                     // on the producer's thread
 *         rowpipe_live_put(live, frame, sizeof frame, -1);
 *     rowpipe_live_end(live);
 *
 *     rowpipe_piece piece;                                    // on the connection's
 *     while (rowpipe_live_next(live, &piece, -1, &error) == ROWPIPE_LIVE_PIECE)
 *         show(piece.array.data, piece.array.shape[0]);
 *
 * Recordings. The job's axis may be the first, if its chain starts with `frames` or `welch`, after any
 * `coords`. An item is then one sample of each channel, and there is a result for each window. A later step
 * that needs all the windows at once, such as `transpose`, waits for the end, and what it is given must fit
 * in one job.
 *
 * Threads. The producer's five calls touch no socket, and may be made from one other thread. Jobs move only
 * within rowpipe_live_next. So one thread can do both parts, if it gives the producer's calls a timeout of 0
 * and takes results whenever they find no room.
 *
 * Each batch of items is an ordinary job, so no pause is too long. The library holds about 24 MiB of them, or
 * three if they are larger. Past that the producer waits for the consumer, and nothing is dropped. A batch is
 * retried as any job is, and if the count is unknown, for as long as the connection's timeout_ms. So a
 * daemon's restart loses and repeats nothing. */

#define ROWPIPE_UNKNOWN UINT64_MAX

typedef struct rowpipe_live rowpipe_live;

/* Checks the chain, and waits for that. The input has no data, and its first extent is ROWPIPE_UNKNOWN, or
 * the count that is expected. The operands are copied, and all rows must share them. A deadline counts for
 * each batch. The options `result`, `gpu`, `partial` and `origin` are refused. */
rowpipe_live *rowpipe_live_open(rowpipe_connection *connection, const char *chain, const rowpipe_array *input,
                                int axis, const rowpipe_job_options *options, rowpipe_error *error);

/* Cancels what is in flight. Call it before rowpipe_close, and after the producer's last call. NULL is
 * harmless. The connection keeps up to 24 MiB of the memory for its next live input. */
void rowpipe_live_close(rowpipe_live *live);

/* Copies any number of bytes in, whether or not they are whole items. Returns how many it took, which is
 * fewer only if there was no room for `timeout_ms`, or the input has ended or failed. A timeout of -1 never
 * expires. Up to seven threads help to copy 1 MiB or more, and 128 KiB or more if the calls follow closely on
 * one another. They spin between those, as a wait does, and end in rowpipe_live_close. */
size_t rowpipe_live_put(rowpipe_live *live, const void *data, size_t size, int timeout_ms);

/* The same with no copy: write up to `*room` bytes where the first says, and tell the second how many. The
 * room ends where an item does. It is NULL where rowpipe_live_put would take nothing. */
void *rowpipe_live_reserve(rowpipe_live *live, size_t *room, int timeout_ms);
void rowpipe_live_commit(rowpipe_live *live, size_t size);

/* Fills `place` with `size` bytes. The offset counts from the first byte of this rowpipe_live_put_from. */
typedef bool (*rowpipe_live_reader)(void *context, uint64_t offset, void *place, size_t size,
                                    rowpipe_error *error);

/* Puts in bytes that can be had in any order, such as a file's. It calls `read` on up to so many threads at
 * once, besides the caller's, and waits for room as long as it takes. Returns how many bytes it took, which
 * is fewer only if the input has ended. A read that fails ends it; otherwise the error's code is ROWPIPE_OK.
 */
uint64_t rowpipe_live_put_from(rowpipe_live *live, uint64_t size, rowpipe_live_reader read, void *context,
                               size_t threads, rowpipe_error *error);

/* Nothing more will come, and a last item that is not whole is left out. The consumer may call this too, to
 * turn the producer away. */
void rowpipe_live_end(rowpipe_live *live);

/* The results from index `first` on, along the first axis. Their data lasts until the next piece is asked
 * for. */
typedef struct rowpipe_piece {
    rowpipe_array array;
    uint64_t first;
} rowpipe_piece;

typedef enum rowpipe_live_event {
    ROWPIPE_LIVE_FAILED, /* for good; the pieces so far are right */
    ROWPIPE_LIVE_PIECE,
    ROWPIPE_LIVE_WAITING, /* the time is up, or a signal was caught */
    ROWPIPE_LIVE_ENDED,   /* and every piece has been given */
} rowpipe_live_event;

/* Moves the connection's jobs along until there is a piece. The timeout is as rowpipe_poll's, but does not
 * cut short a chain's steps that wait for the end. */
rowpipe_live_event rowpipe_live_next(rowpipe_live *live, rowpipe_piece *piece, int timeout_ms,
                                     rowpipe_error *error);

/* Describes the whole result, as rowpipe_explain does, with the timings so far. If the count is unknown, it
 * is as long as the pieces so far; or if it waits for the end, its shape is settled only then. It is the
 * library's, and lasts until the next piece is asked for. */
const rowpipe_result *rowpipe_live_result(rowpipe_live *live);

/* ---- One row, step by step ---- */

typedef struct rowpipe_inspection {
    uint64_t row[ROWPIPE_MAX_RANK]; /* its index on each of the other axes */
    size_t index_count;
    /* The input's row, and then that row after each of the plan's steps. Each array has data, and one axis,
     * or none where the step drops it. A plane has two, down and across, in C order. Of the items that a step
     * has gathered, it is the middle one. */
    const rowpipe_step *const *steps;
    size_t step_count;
    const rowpipe_result *plan; /* as from rowpipe_explain */
} rowpipe_inspection;

/* Shows what each step does to one row, whose values are those that it has in a job on the whole array. Only
 * that row and its halo are sent, and for a total the whole array, once.
 *
 * `row` has an index for each of the other axes, where -1 is the last. If it is NULL, the row with the
 * strongest signal is taken: docs/cli.md says how that is found.
 *
 * `stream` may be NULL if the input and the operands have data. Otherwise its `read` and `read_operand` are
 * asked for any rows, in any order and more than once. A deadline counts for each step. Nothing may lie on a
 * GPU. */
rowpipe_inspection *rowpipe_inspect(rowpipe_connection *connection, const char *chain,
                                    const rowpipe_array *input, int axis, const int64_t *row,
                                    size_t index_count, const rowpipe_stream *stream,
                                    const rowpipe_job_options *options, rowpipe_error *error);

/* NULL is harmless. */
void rowpipe_inspection_free(rowpipe_inspection *inspection);

/* ---- About the daemon ---- */

typedef struct rowpipe_report {
    const char *release;
    uint64_t pid;
    double uptime_s;
    const char *const *devices;
    size_t device_count;
    uint64_t connections, jobs_running, jobs_done, jobs_failed;
    uint64_t pool_bytes, pool_used_bytes;
    uint64_t region_bytes, pinned_region_bytes; /* shared buffers, of all clients */
    uint64_t operand_bytes;                     /* shared and kept operands, of all clients */
} rowpipe_report;

rowpipe_report *rowpipe_get_report(rowpipe_connection *connection, rowpipe_error *error);
void rowpipe_report_free(rowpipe_report *report);

typedef struct rowpipe_operation {
    const char *name;
    const char *usage;   /* "rfft [n=N]" */
    const char *takes;   /* "real rows" */
    const char *summary; /* one line */
    const char *help;    /* the rest, as one paragraph */
} rowpipe_operation;

/* A named chain from the daemon's configuration, which may stand for a step. */
typedef struct rowpipe_preset {
    const char *name;
    const char *chain;
} rowpipe_preset;

typedef struct rowpipe_catalogue {
    const rowpipe_operation *const *operations;
    size_t operation_count;
    const rowpipe_preset *const *presets;
    size_t preset_count;
} rowpipe_catalogue;

rowpipe_catalogue *rowpipe_get_catalogue(rowpipe_connection *connection, rowpipe_error *error);
void rowpipe_catalogue_free(rowpipe_catalogue *catalogue);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
