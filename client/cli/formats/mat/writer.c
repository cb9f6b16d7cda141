/* Writes version 5, or 7.3 once a variable is too large for that. Either is headers and bare samples, so they
 * are written here: matio would need the whole result in memory, and does not report a full disk. */
#include <ctype.h>
#include <stdlib.h>

#include "client/cli/array/api_types.h"
#include "client/cli/array/flat.h"
#include "client/cli/array/reorder.h"
#include "client/cli/formats/hdf5/file.h"
#include "client/cli/formats/mat/mat.h"
#include "common/util.h"

#define MOST_V5_BYTES (2 * RP_GIB - RP_KIB) /* of one variable's samples */

enum { USER_BLOCK = 512, MOST_VARIABLES = HDF5_MOST_DATASETS, BATCH = 8192 };

struct variable {
    const char *name;
    enum { SAMPLES, COORDINATES, CHAIN } content;
    enum rp_type type;
    struct rp_shape shape; /* of two axes or more */
    uint64_t count;
    uint64_t column;
    double start, step; /* of coordinates */
};

struct mat_writer {
    const struct output *output;
    const struct file *samples; /* in Fortran order */
    const struct file *file;
    struct rp_layout columns; /* of the samples, with a variable for each index along the length */
    struct variable variables[MOST_VARIABLES];
    unsigned count;
    double batch[2 * BATCH], window[2 * BATCH];
    uint64_t window_first, window_end; /* the samples that the window holds */
};

static void add(struct mat_writer *self, struct variable variable)
{
    struct rp_shape *shape = &variable.shape;
    if (shape->rank < 2)
        *shape = (struct rp_shape){2, {1, shape->rank ? shape->extents[0] : 1}};
    variable.count = 1;
    for (unsigned axis = 0; axis < shape->rank; axis++)
        variable.count *= shape->extents[axis];
    self->variables[self->count++] = variable;
}

static void add_coordinates(struct mat_writer *self, const char *name, struct rp_shape shape, double start,
                            double step)
{
    add(self, (struct variable){name, COORDINATES, RP_F64, shape, .start = start, .step = step});
}

/* As long as the array on one axis, and 1 on the others. MATLAB expands that, and it tells which axis is
 * meant. */
static struct rp_shape shape_along(const rowpipe_array *array, unsigned axis)
{
    struct rp_shape shape = {array->rank};
    for (unsigned each = 0; each < array->rank; each++)
        shape.extents[each] = each == axis ? array->shape[each] : 1;
    return shape;
}

/* Named columns are variables of their own, in which a plane's down axis is the only one with coordinates. */
static void choose_coordinates(struct mat_writer *self, bool named)
{
    const rowpipe_result *result = self->output->result;
    const bool across = !named && result->axes.count && (result->start != 0 || result->step != 1);
    const bool down = result->height && (result->down_start != 0 || result->down_step != 1);
    if (named && down) {
        add_coordinates(self, MAT_COORDINATES, (struct rp_shape){1, {result->height}}, result->down_start,
                        result->down_step);
    } else if (result->height && (across || down)) {
        add_coordinates(self, MAT_COORDINATES, shape_along(&result->array, result->axes.across),
                        result->start, result->step);
        add_coordinates(self, MAT_DOWN_COORDINATES, shape_along(&result->array, result->axes.down),
                        result->down_start, result->down_step);
    } else if (across) {
        add_coordinates(self, MAT_COORDINATES, (struct rp_shape){1, {result->row_length}}, result->start,
                        result->step);
    }
}

static void choose_variables(struct mat_writer *self)
{
    const struct output *output = self->output;
    const rowpipe_result *result = output->result;
    const bool named = result->column_count > 0 && result->column_count <= RP_MAX_COLUMNS;
    struct rp_shape shape = shape_of(&result->array);
    const enum rp_type type = type_of(&result->array);
    self->columns = (struct rp_layout){1, 1, samples_in(&result->array)};
    if (has_named_axis(result) && named) {
        self->columns = rp_item_layout(&shape, rp_row_axes(result->axes.across), true);
        shape.rank--;
        for (unsigned axis = result->axes.across; axis < shape.rank; axis++)
            shape.extents[axis] = shape.extents[axis + 1];
    }
    for (uint64_t column = 0; column < self->columns.length; column++)
        add(self, (struct variable){named ? result->columns[column] : "result", SAMPLES, type, shape,
                                    .column = column});
    if (!output->chain)
        return;
    choose_coordinates(self, named);
    add(self, (struct variable){MAT_CHAIN, CHAIN, RP_U16, {1, {strlen(output->chain)}}});
}

/* ---- Samples ---- */

/* A column's runs may be one sample long, so they are taken from a window on the spool. */
static bool gather(struct mat_writer *self, const struct variable *variable, uint64_t first, uint64_t count,
                   struct rp_error *error)
{
    const struct rp_layout *layout = &self->columns;
    const size_t size = rp_type_size(variable->type);
    for (uint64_t done = 0, run; done < count; done += run) {
        const uint64_t outer = (first + done) / layout->inner, inner = (first + done) % layout->inner;
        const uint64_t at = (outer * layout->length + variable->column) * layout->inner + inner;
        if (at < self->window_first || at >= self->window_end) {
            self->window_first = at;
            self->window_end = rp_min(at + BATCH, layout->outer * layout->length * layout->inner);
            if (!file_read_at(self->samples, at * size, self->window, (self->window_end - at) * size, error))
                return false;
        }
        run = rp_min(rp_min(count - done, layout->inner - inner), self->window_end - at);
        memcpy((char *)self->batch + done * size, (char *)self->window + (at - self->window_first) * size,
               run * size);
    }
    return true;
}

static bool fill_batch(struct mat_writer *self, const struct variable *variable, uint64_t first,
                       uint64_t count, struct rp_error *error)
{
    if (variable->content == SAMPLES)
        return gather(self, variable, first, count, error);
    for (uint64_t each = 0; each < count; each++) {
        if (variable->content == COORDINATES) {
            self->batch[each] = variable->start + (double)(first + each) * variable->step;
        } else {
            const char letter =
                self->output->chain[first + each]; /* only a comment can be other than ASCII */
            const uint16_t wide = isascii(letter) ? (uint16_t)letter : '?';
            memcpy((char *)self->batch + each * sizeof wide, &wide, sizeof wide);
        }
    }
    return true;
}

/* Writes one of the `parts` of each sample. */
static bool write_part(struct mat_writer *self, const struct variable *variable, unsigned part,
                       unsigned parts, struct rp_error *error)
{
    const size_t size = rp_type_size(variable->type) / parts;
    char *batch = (char *)self->batch;
    for (uint64_t first = 0; first < variable->count; first += BATCH) {
        const uint64_t count = rp_min(BATCH, variable->count - first);
        if (!fill_batch(self, variable, first, count, error))
            return false;
        for (size_t each = 0; parts > 1 && each < count; each++)
            memmove(batch + each * size, batch + (each * parts + part) * size, size);
        if (!file_write(self->file, batch, count * size, error))
            return false;
    }
    return true;
}

static void fill_header(char *header, enum mat_ft version)
{
    memset(header, 0, MAT_HEADER_SIZE);
    enum { TEXT_SIZE = 116 };
    snprintf(header, MAT_HEADER_SIZE, "%-*s", TEXT_SIZE,
             version == MAT_FT_MAT5 ? "MATLAB 5.0 MAT-file, " MAT_CREATOR
                                    : "MATLAB 7.3 MAT-file, " MAT_CREATOR ", HDF5 schema 1.00 .");
    memcpy(header + MAT_VERSION_AT, (const uint16_t[]){(uint16_t)version, 'M' << 8 | 'I'}, 4);
}

/* ---- Version 5 ---- */

static uint64_t element_size(uint64_t body_size)
{
    return MAT_TAG_SIZE + rp_round_up(body_size, MAT_TAG_SIZE);
}

static bool write_tag(const struct file *file, enum matio_types type, uint64_t size, struct rp_error *error)
{
    return file_write(file, (const uint32_t[]){type, (uint32_t)size}, MAT_TAG_SIZE, error);
}

static bool write_padding(const struct file *file, uint64_t size, struct rp_error *error)
{
    return file_write(file, &(uint64_t){0}, rp_round_up(size, MAT_TAG_SIZE) - size, error);
}

static bool write_element(const struct file *file, enum matio_types type, const void *body, size_t size,
                          struct rp_error *error)
{
    return write_tag(file, type, size, error) && file_write(file, body, size, error) &&
           write_padding(file, size, error);
}

static bool write_matrix(struct mat_writer *self, const struct variable *variable, struct rp_error *error)
{
    const struct file *file = self->file;
    const struct mat_class *class = &mat_classes[variable->type];
    const unsigned parts = rp_type_is_complex(variable->type) ? 2 : 1;
    const uint32_t flags[2] = {(variable->content == CHAIN ? MAT_C_CHAR : class->class) |
                               (parts == 2 ? MAT_F_COMPLEX : 0) |
                               (variable->type == RP_BOOL ? MAT_F_LOGICAL : 0)};
    int32_t shape[RP_MAX_DIMENSIONS];
    for (unsigned axis = 0; axis < RP_MAX_DIMENSIONS; axis++)
        shape[axis] = (int32_t)variable->shape.extents[axis];
    const size_t shape_size = variable->shape.rank * sizeof *shape, name_size = strlen(variable->name);
    const uint64_t part_size = variable->count * rp_type_size(variable->type) / parts;
    const uint64_t size = element_size(sizeof flags) + element_size(shape_size) + element_size(name_size) +
                          parts * element_size(part_size);

    bool written = write_tag(file, MAT_T_MATRIX, size, error) &&
                   write_element(file, MAT_T_UINT32, flags, sizeof flags, error) &&
                   write_element(file, MAT_T_INT32, shape, shape_size, error) &&
                   write_element(file, MAT_T_INT8, variable->name, name_size, error);
    for (unsigned part = 0; written && part < parts; part++)
        written = write_tag(file, class->stored, part_size, error) &&
                  write_part(self, variable, part, parts, error) && write_padding(file, part_size, error);
    return written;
}

static bool write_v5(struct mat_writer *self, struct rp_error *error)
{
    char header[MAT_HEADER_SIZE];
    fill_header(header, MAT_FT_MAT5);
    bool written = file_write(self->file, header, sizeof header, error);
    for (unsigned each = 0; written && each < self->count; each++)
        written = write_matrix(self, &self->variables[each], error);
    return written;
}

/* ---- Version 7.3 ---- */

static void draft_variable(struct hdf5_draft *draft, const struct variable *variable)
{
    struct rp_shape reversed = {variable->shape.rank};
    for (unsigned axis = 0; axis < reversed.rank; axis++)
        reversed.extents[axis] = variable->shape.extents[reversed.rank - 1 - axis];
    SCOPED_HID type = hdf5_type(variable->type == RP_BOOL ? RP_U8 : variable->type, "real", "imag");
    hdf5_draft_dataset(draft, variable->name, type, &reversed);

    const char *class = variable->content == CHAIN ? "char" : mat_classes[variable->type].name;
    SCOPED_HID text = H5Tcopy(H5T_C_S1);
    H5Tset_size(text, strlen(class));
    hdf5_draft_attribute(draft, "MATLAB_class", text, 0, class);
    if (variable->content == CHAIN || variable->type == RP_BOOL)
        hdf5_draft_attribute(draft, "MATLAB_int_decode", H5T_NATIVE_UINT, 0,
                             &(unsigned){rp_type_size(variable->type)});
}

static bool write_v73(struct mat_writer *self, struct rp_error *error)
{
    uint64_t bytes = 0;
    for (unsigned each = 0; each < self->count; each++)
        bytes += self->variables[each].count * rp_type_size(self->variables[each].type);
    struct hdf5_draft draft;
    if (!hdf5_draft_begin(&draft, self->file, bytes, USER_BLOCK, error))
        return false;
    for (unsigned each = 0; each < self->count; each++)
        draft_variable(&draft, &self->variables[each]);
    size_t size;
    char *header = hdf5_draft_end(&draft, &size, error);
    if (!header)
        return false;
    fill_header(header, MAT_FT_MAT73);
    bool written = file_write(self->file, header, size, error);
    free(header);
    for (unsigned each = 0; written && each < self->count; each++)
        written = write_part(self, &self->variables[each], 0, 1, error);
    return written;
}

static bool fits_v5(const struct mat_writer *self)
{
    bool fits = true;
    for (const struct variable *each = self->variables; each < self->variables + self->count; each++) {
        fits &= each->count * rp_type_size(each->type) <= MOST_V5_BYTES;
        for (unsigned axis = 0; axis < each->shape.rank; axis++)
            fits &= each->shape.extents[axis] <= INT32_MAX;
    }
    return fits;
}

static bool encode(struct writer *writer, const struct file *samples, struct rp_error *error)
{
    const rowpipe_array *array = &writer->output.result->array;
    struct mat_writer *self = calloc(1, sizeof *self);
    if (!self)
        return rp_out_of_memory(error);
    struct file reordered = {.descriptor = -1};
    self->output = &writer->output;
    self->samples = needs_reordering(array, true) ? &reordered : samples;
    self->file = &writer->sink.file;
    choose_variables(self);
    const bool written = (self->samples == samples || reorder(array, samples, &reordered, error)) &&
                         (fits_v5(self) ? write_v5 : write_v73)(self, error);
    file_close(&reordered);
    free(self);
    return written;
}

/* A formula's parameter may have any name, and of two variables with one name MATLAB loads only the last. */
static bool check_column_names(const struct writer *writer, struct rp_error *error)
{
    const rowpipe_result *result = writer->output.result;
    for (size_t column = 0; column < result->column_count; column++) {
        const char *name = result->columns[column];
        if (!strcmp(name, MAT_CHAIN) || !strcmp(name, MAT_COORDINATES) || !strcmp(name, MAT_DOWN_COORDINATES))
            return rp_fail(
                error, RP_INVALID,
                "cannot write %s: \"%s\" names a variable of rowpipe's own; give the parameter another name",
                writer->sink.output.name, name);
    }
    return true;
}

bool mat_begin_writing(struct writer *writer, struct rp_error *error)
{
    const rowpipe_array *array = &writer->output.result->array;
    if (!mat_classes[array->type].name)
        return rp_fail(error, RP_INVALID, "cannot write %s: MATLAB has no class for %s",
                       writer->sink.output.name, rp_type_info(type_of(array))->name);
    return check_column_names(writer, error) &&
           sink_check_room(&writer->sink, rowpipe_array_bytes(array), error) &&
           flat_begin_encoding(writer, encode, error);
}
