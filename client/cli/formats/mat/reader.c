/* matio lists and reads versions 4 and 5. Version 7.3 goes to the HDF5 reader, which knows its chunks. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "client/cli/array/api_types.h"
#include "client/cli/array/flat.h"
#include "client/cli/formats/hdf5/file.h"
#include "client/cli/formats/mat/mat.h"
#include "client/cli/formats/members.h"
#include "common/util.h"

const struct mat_class mat_classes[RP_TYPE_END] = {
    [RP_BOOL] = {"logical", MAT_C_UINT8, MAT_T_UINT8},  [RP_I8] = {"int8", MAT_C_INT8, MAT_T_INT8},
    [RP_U8] = {"uint8", MAT_C_UINT8, MAT_T_UINT8},      [RP_I16] = {"int16", MAT_C_INT16, MAT_T_INT16},
    [RP_U16] = {"uint16", MAT_C_UINT16, MAT_T_UINT16},  [RP_I32] = {"int32", MAT_C_INT32, MAT_T_INT32},
    [RP_U32] = {"uint32", MAT_C_UINT32, MAT_T_UINT32},  [RP_I64] = {"int64", MAT_C_INT64, MAT_T_INT64},
    [RP_U64] = {"uint64", MAT_C_UINT64, MAT_T_UINT64},  [RP_F32] = {"single", MAT_C_SINGLE, MAT_T_SINGLE},
    [RP_F64] = {"double", MAT_C_DOUBLE, MAT_T_DOUBLE},  [RP_C64] = {"single", MAT_C_SINGLE, MAT_T_SINGLE},
    [RP_C128] = {"double", MAT_C_DOUBLE, MAT_T_DOUBLE},
};

static bool recognise(const struct source *source)
{
    return mat_version(source) != MAT_FT_UNDEFINED;
}

static void ignore_log(int level, char *message) /* NOLINT: the library's type */
{
}

static mat_t *open_mat(const struct source *source, struct rp_error *error)
{
    Mat_LogInitFunc("rowpipe", ignore_log);
    mat_t *mat = Mat_Open(file_path(&source->file).text, MAT_ACC_RDONLY);
    if (!mat)
        rp_error_set(error, RP_INVALID, "%s is damaged in its header", source->file.name);
    return mat;
}

/* ---- Listing ---- */

static enum rp_type type_of_variable(const matvar_t *variable)
{
    for (enum rp_type type = RP_I8; type <= RP_F64; type++) {
        if (!mat_classes[type].name || mat_classes[type].class != variable->class_type)
            continue;
        if (variable->isComplex)
            return rp_working_type(true, rp_type_info(type)->needs_double);
        return variable->isLogical ? RP_BOOL : type;
    }
    return 0;
}

static bool is_one_struct(const matvar_t *variable)
{
    bool is_one = variable->class_type == MAT_C_STRUCT;
    for (int axis = 0; axis < variable->rank; axis++)
        is_one &= variable->dims[axis] == 1;
    return is_one;
}

/* NULL, or what the variable is instead of a numeric array. */
static const char *describe(const matvar_t *variable, rowpipe_array *array)
{
    static const char *const others[] = {
        [MAT_C_EMPTY] = "an unset field",  [MAT_C_CELL] = "a cell array",
        [MAT_C_STRUCT] = "a struct array", [MAT_C_CHAR] = "text",
        [MAT_C_SPARSE] = "a sparse array", [MAT_C_FUNCTION] = "a function",
    };
    const enum rp_type type = type_of_variable(variable);
    const size_t class = variable->class_type;
    if (!type)
        return class < RP_COUNT(others) && others[class] ? others[class] : "an object";
    if (variable->rank > RP_MAX_DIMENSIONS)
        return "an array of more than 8 axes";
    *array = (rowpipe_array){.type = (rowpipe_type)type, .rank = (unsigned)variable->rank, .fortran = true};
    for (unsigned axis = 0; axis < array->rank; axis++)
        array->shape[axis] = variable->dims[axis];
    return NULL;
}

/* A cell has a member at each place, and a struct array has one for each field there. */
static size_t count_members(const matvar_t *variable)
{
    const bool has_members = variable->class_type == MAT_C_CELL || variable->class_type == MAT_C_STRUCT;
    return has_members && variable->data ? variable->nbytes / sizeof(matvar_t *) : 0;
}

static matvar_t *member_of(const matvar_t *variable, size_t index)
{
    return index < count_members(variable) ? ((matvar_t **)variable->data)[index] : NULL;
}

/* Labels and the like, even in a cell or a struct array, cannot be a file's data. */
static bool holds_no_numbers(const matvar_t *variable)
{
    if (!variable)
        return false;
    const enum matio_classes class = variable->class_type;
    if (class != MAT_C_CELL && class != MAT_C_STRUCT)
        return class == MAT_C_CHAR || class == MAT_C_EMPTY || class == MAT_C_FUNCTION ||
               (class != MAT_C_OPAQUE && variable->rank > 0 && variable->dims[0] == 0);
    for (size_t each = 0; each < count_members(variable); each++)
        if (!holds_no_numbers(member_of(variable, each)))
            return false;
    return true;
}

/* That of a cell or a struct array. Any axes past the last that fits count as part of it. */
static struct rp_shape shape_of_members(const matvar_t *variable)
{
    struct rp_shape shape = {0};
    for (int axis = 0; axis < variable->rank; axis++)
        if (shape.rank < RP_MAX_DIMENSIONS)
            shape.extents[shape.rank++] = variable->dims[axis];
        else
            shape.extents[shape.rank - 1] *= variable->dims[axis];
    return shape;
}

struct variable_walk {
    struct reader *reader;
    size_t members; /* of cells and struct arrays, so far */
    struct rp_error *error;
};

static bool add_variable(const struct variable_walk *walk, const matvar_t *variable, const char *name,
                         bool is_member)
{
    rowpipe_array array;
    const char *unreadable = variable ? describe(variable, &array) : "a field that matio cannot read";
    struct array_entry *entry =
        contents_add(&walk->reader->contents, name, unreadable ? NULL : &array, unreadable, walk->error);
    if (!entry)
        return false;
    entry->is_indirect = is_member;
    entry->is_auxiliary =
        is_member ? unreadable || holds_no_numbers(variable) : unreadable && holds_no_numbers(variable);
    return true;
}

static char *name_member(matvar_t *variable, const char *name, size_t index)
{
    const struct rp_shape shape = shape_of_members(variable);
    if (variable->class_type == MAT_C_CELL)
        return member_name(name, '{', &shape, index, NULL);
    const size_t fields = Mat_VarGetNumberOfFields(variable);
    const char *field = Mat_VarGetStructFieldnames(variable)[index % fields];
    if (!is_one_struct(variable))
        return member_name(name, '(', &shape, index / fields, field);
    char *path;
    return asprintf(&path, "%s.%s", name, field) < 0 ? NULL : path;
}

static bool list_variable(struct variable_walk *walk, matvar_t *variable, const char *name, bool is_member)
{
    if (!variable || !is_one_struct(variable)) {
        if (!add_variable(walk, variable, name, is_member))
            return false;
        is_member = true;
    }
    bool listed = true;
    for (size_t each = 0; listed && variable && each < count_members(variable); each++) {
        if (is_member && !member_fits(walk->reader, walk->members++))
            break;
        char *path = name_member(variable, name, each);
        listed = path ? list_variable(walk, member_of(variable, each), path, is_member)
                      : rp_out_of_memory(walk->error);
        free(path);
    }
    return listed;
}

static bool list_with_matio(struct reader *reader, struct rp_error *error)
{
    mat_t *mat = mat_check(reader, error) ? open_mat(&reader->source, error) : NULL;
    if (!mat)
        return false;
    struct variable_walk walk = {reader, .error = error};
    bool listed = true;
    for (matvar_t *variable; listed && (variable = Mat_VarReadNextInfo(mat)); Mat_VarFree(variable))
        if (variable->class_type != MAT_C_OPAQUE && variable->name &&
            variable->name[0]) /* else MATLAB's own */
            listed = list_variable(&walk, variable, variable->name, false);
    Mat_Close(mat);
    return listed;
}

static bool is_own(const struct source *source)
{
    return memmem(source->head, rp_min(source->head_size, MAT_VERSION_AT), MAT_CREATOR, strlen(MAT_CREATOR));
}

static bool lists_coordinates(const struct array_entry *entry)
{
    return !strcmp(entry->name, MAT_COORDINATES) || !strcmp(entry->name, MAT_DOWN_COORDINATES);
}

static bool list(struct reader *reader, struct rp_error *error)
{
    const struct source *source = &reader->source;
    if (mat_version(source) == MAT_FT_MAT73 ? !hdf5_list(reader, HDF5_MATLAB, error)
                                            : !list_with_matio(reader, error))
        return false;
    for (size_t each = 0; is_own(source) && each < reader->contents.count; each++) {
        struct array_entry *entry = &reader->contents.entries[each];
        entry->is_auxiliary |= lists_coordinates(entry);
    }
    return true;
}

/* ---- One array ---- */

/* `rest` is what follows the variable's own part of `name`: "", ".a.b" or "{2}(3).y". The error is set only
 * for a subscript that is out of range. */
static matvar_t *find_member(matvar_t *variable, const char *name, const char *rest, struct rp_error *error)
{
    if (!variable || !*rest)
        return variable && !is_one_struct(variable) ? variable : NULL;
    const struct rp_shape shape = shape_of_members(variable);
    uint64_t index = 0;
    if (variable->class_type == MAT_C_CELL)
        return member_take(name, &rest, '{', &shape, &index, error)
                   ? find_member(member_of(variable, index), name, rest, error)
                   : NULL;
    if (variable->class_type != MAT_C_STRUCT ||
        ((!is_one_struct(variable) || *rest == '(') && !member_take(name, &rest, '(', &shape, &index, error)))
        return NULL;
    matvar_t *found = NULL;
    const unsigned fields = Mat_VarGetNumberOfFields(variable);
    for (unsigned each = 0; !found && *rest == '.' && each < fields; each++) {
        const char *field = Mat_VarGetStructFieldnames(variable)[each];
        if (!strncmp(rest + 1, field, strlen(field)))
            found = find_member(member_of(variable, index * fields + each), name, rest + 1 + strlen(field),
                                error);
    }
    return found;
}

/* The array lies within `*variable`, which the caller frees. */
static matvar_t *find_array(mat_t *mat, const char *name, matvar_t **variable, struct rp_error *error)
{
    for (; (*variable = Mat_VarReadNextInfo(mat)); Mat_VarFree(*variable)) {
        const char *own = (*variable)->name;
        matvar_t *array;
        if (own && (*variable)->class_type != MAT_C_OPAQUE && !strncmp(name, own, strlen(own)) &&
            (array = find_member(*variable, name, name + strlen(own), error)))
            return array;
    }
    return NULL;
}

/* A member has more names than are listed: grid{2,1} is grid{2} too. */
static bool find_with_matio(struct reader *reader, const char *name, struct rp_error *error)
{
    mat_t *mat = mat_check(reader, error) ? open_mat(&reader->source, error) : NULL;
    if (!mat)
        return false;
    contents_free(&reader->contents);
    struct rp_error range = {0};
    matvar_t *variable, *array = find_array(mat, name, &variable, &range);
    const bool searched =
        array ? list_variable(&(struct variable_walk){reader, .error = error}, array, name, true)
              : !range.code ||
                    rp_fail(error, RP_INVALID, "%s: %.300s", reader->source.file.name, range.message);
    Mat_VarFree(variable);
    Mat_Close(mat);
    return searched;
}

static bool find(struct reader *reader, const char *name, struct rp_error *error)
{
    if (mat_version(&reader->source) == MAT_FT_MAT73)
        return hdf5_find(reader, name, HDF5_MATLAB, error);
    return !strpbrk(name, "({") || find_with_matio(reader, name, error);
}

/* ---- Reading ---- */

struct mat_decoder {
    struct decoder decoder;
    const char *file_name;
    mat_t *mat;
    matvar_t *variable, *array; /* the array is the variable, or a member of it */
    unsigned sample_size;
    double real[8192], imaginary[8192];
};

static inline void interleave(char *out, const mat_complex_split_t *parts, size_t count, size_t size)
{
    for (size_t each = 0; each < count; each++) {
        memcpy(out + 2 * each * size, (const char *)parts->Re + each * size, size);
        memcpy(out + (2 * each + 1) * size, (const char *)parts->Im + each * size, size);
    }
}

static bool read_samples(struct decoder *decoder, uint64_t offset, void *data, size_t size,
                         struct rp_error *error)
{
    struct mat_decoder *self = RP_CONTAINER(decoder, struct mat_decoder, decoder);
    const bool is_complex = self->array->isComplex;
    const uint64_t first = offset / self->sample_size, end = first + size / self->sample_size;
    mat_complex_split_t parts = {self->real, self->imaginary};
    for (uint64_t at = first, count; at < end; at += count) {
        char *out = (char *)data + (at - first) * self->sample_size;
        count = is_complex ? rp_min(end - at, RP_COUNT(self->real)) : end - at;
        if (Mat_VarReadDataLinear(self->mat, self->array, is_complex ? (void *)&parts : out, (int)at, 1,
                                  (int)count) != 0)
            return rp_fail(error, RP_INVALID, "%s cannot be read from sample %" PRIu64 " on", self->file_name,
                           at);
        if (is_complex && self->sample_size == 2 * sizeof(float))
            interleave(out, &parts, count, sizeof(float));
        else if (is_complex)
            interleave(out, &parts, count, sizeof(double));
    }
    return true;
}

static void release(struct decoder *decoder)
{
    struct mat_decoder *self = RP_CONTAINER(decoder, struct mat_decoder, decoder);
    Mat_VarFree(self->variable);
    if (self->mat)
        Mat_Close(self->mat);
    free(self);
}

static bool begin_reading(struct reader *reader, const struct array_entry *entry, struct rp_error *error)
{
    if (is_own(&reader->source) && !lists_coordinates(entry)) {
        reader->coordinates.listed_in = MAT_COORDINATES;
        reader->down_coordinates.listed_in = MAT_DOWN_COORDINATES;
    }
    if (mat_version(&reader->source) == MAT_FT_MAT73)
        return hdf5_begin_reading(reader, entry, HDF5_MATLAB, error);
    const enum rp_type type = type_of(&entry->array);
    struct mat_decoder *self = calloc(1, sizeof *self);
    if (!self)
        return rp_out_of_memory(error);
    self->decoder = (struct decoder){.read = read_samples, .release = release, .any_order = true};
    self->file_name = reader->source.file.name;
    self->sample_size = rp_type_size(type);
    reader->array = entry->array;
    if (!flat_begin_decoding(reader, &self->decoder, error) ||
        !(self->mat = open_mat(&reader->source, error)))
        return false;
    if (samples_in(&entry->array) > INT_MAX)
        return rp_fail(error, RP_LIMIT, "%s#%s has more than %d samples; save it with -v7.3", self->file_name,
                       entry->name, INT_MAX);
    if (!(self->array = find_array(self->mat, entry->name, &self->variable, error)))
        return rp_fail(error, RP_INVALID, "%s changed while it was read", self->file_name);
    self->array->class_type = mat_classes[type].class; /* matio converts to it from whatever is stored */
    return true;
}

const struct format mat_format = {
    .name = "MATLAB",
    .extensions = {".mat"},
    .needs_seeking = true,
    .recognise = recognise,
    .list = list,
    .find = find,
    .begin_reading = begin_reading,
    .begin_writing = mat_begin_writing,
};
