{{header}}
//
// Compile this file as C99 or later, without -ffast-math, and link with -lm. For its declarations
// alone, in C or C++, define {{NAME}}_DECLARATIONS_ONLY and include it.

#ifndef {{NAME}}_DECLARED
#define {{NAME}}_DECLARED
#include <stddef.h>
#ifdef __cplusplus
extern "C" {
#endif

enum { {{NAME}}_INPUTS = {{input_count}}, {{NAME}}_TARGETS = {{target_count}} };

// Status codes. After a negative status, the state and the values are unchanged.
enum {
    {{NAME}}_OK = 0,
    {{NAME}}_OUT_OF_RANGE = 1,    // The values were computed outside the training range.
    {{NAME}}_NO_BASELINE = -1,    // An input has a base period, and `baseline` is NULL.
    {{NAME}}_BAD_NUMBER = -2,     // A number is not finite, or not positive under a log ratio.
    {{NAME}}_FAR_OUT = -3,        // An input is far out of range: check its unit and baseline.
    {{NAME}}_BAD_YEAR = -4,       // `year` is no time step, is not later, or skips too many years.
    {{NAME}}_NO_HISTORY = -5,     // `year` depends on earlier years that the state lacks.
    {{NAME}}_NO_ALLOCATION = -6,  // malloc failed.
    {{NAME}}_BAD_CATEGORY = -7,   // A category is unknown, or an input has none or several set.
};

// The state of a run. It contains no pointers, so a copy is an independent branch of the run.
typedef struct {
    double offset[{{input_count}}], features[{{input_count}}], memory[{{memory_size}}];
    double check_memory[{{check_memory_size}}], flagged_until;  // The state of the range checks.
    int has_started, start_year, year, extrapolate;
} {{name}}_state;

// Return sizeof({{name}}_state), for callers in other languages.
size_t {{name}}_state_size(void);

// Return the index of an input column, named as in the list above, or of a target; or else -1.
int {{name}}_input(const char *name);
int {{name}}_target(const char *sector, const char *region);

// Return the "lat", "lon" or "month" of a target, or NaN if it has no such `dimension`.
double {{name}}_get_coordinate(int target_index, const char *dimension);

// Set all columns of the categorical input `variable` in `inputs`, so that they select `category`.
int {{name}}_set_category(double *inputs, const char *variable, const char *category);

// Initialise `state`. `baseline`, in the order of the inputs, has your series' mean over each base
// period. Inputs without one are not read. If `extrapolate` is not 0, FAR_OUT is never returned.
int {{name}}_start({{name}}_state *state, const double *baseline, int extrapolate);

// Pass an earlier year's inputs to an emulator with memory, oldest first.
int {{name}}_remember({{name}}_state *state, int year, const double *inputs);

// Advance to `year`, and write one value for each target. The memory advances through the time
// steps between, on inputs interpolated over {{max_gap_years}} years at most. The column `year` of
// `inputs` is not read. An emulator without a time axis ignores `year`.
int {{name}}_step({{name}}_state *state, int year, const double *inputs, double *values);

#ifdef __cplusplus
}
#endif
#endif

#ifndef {{NAME}}_DECLARATIONS_ONLY
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { INPUT_COUNT = {{input_count}}, TARGET_COUNT = {{target_count}}, CHECK_COUNT = {{check_count}} };
enum { MEMORY_SIZE = {{memory_size}}, CHECK_MEMORY_SIZE = {{check_memory_size}} };
enum { FIRST_YEAR = {{first_year}}, TIME_STEP = {{time_step}}, MAX_GAP_YEARS = {{max_gap_years}} };
enum { LATEST_START_YEAR = {{latest_start_year}} };  // A run that starts by then needs no history.

// The workspace has the intermediate arrays first, and then three buffers at these offsets.
enum {
    NEXT_MEMORY_OFFSET = {{workspace_size}},
    NEXT_CHECK_MEMORY_OFFSET = NEXT_MEMORY_OFFSET + MEMORY_SIZE,
    VALUES_OFFSET = NEXT_CHECK_MEMORY_OFFSET + CHECK_MEMORY_SIZE,
    WORKSPACE_SIZE = VALUES_OFFSET + TARGET_COUNT
};

static const char *const INPUT_NAMES[] = {
{{input_names}}
};
static const char *const VARIABLES[] = {
{{variables}}
};
static const char *const CATEGORIES[] = {
{{categories}}
};
static const char *const SECTORS[] = {
{{sectors}}
};
static const char *const REGIONS[] = {
{{regions}}
};
static const char *const DIMENSIONS[] = { {{dimensions}} };

{{constants}}

#define COORDINATES {{coordinates}}
#define LOOKBACK_STEPS {{lookback_steps}}[0]
#define HAS_MEMORY (LOOKBACK_STEPS > 0)
#define IS_YEAR {{is_year}}
#define IS_CATEGORICAL {{is_categorical}}
#define HAS_BASE_PERIOD {{has_base_period}}
#define IS_LOG_RATIO {{is_log_ratio}}
#define ACCEPTED_BOUNDS {{accepted_bounds}}
#define REFUSAL_BOUNDS {{refusal_bounds}}
#define LOOKBACK_YEARS {{lookback_years}}
#define HISTORY_START_YEAR {{history_start_year}}[0]
#define TRAINED_YEARS {{trained_years}}
#define IS_OUTSIDE(bounds, i, value) ((value) < bounds[2 * (i)] || (value) > bounds[2 * (i) + 1])

static void apply_softmax(double *values, int count) {
    double maximum = values[0], total = 0;
    for (int i = 0; i < count; i++) maximum = fmax(maximum, values[i]);
    for (int i = 0; i < count; i++) total += values[i] = exp(values[i] - maximum);
    for (int i = 0; i < count; i++) values[i] /= total;
}

static void compute_offset(const double *argument, double *result, double *workspace) {
    (void)workspace;
{{compute_offset}}
}

static void transform_inputs(
    const double *argument, const double *memory, double *result, double *workspace
) {
{{transform_inputs}}
}

static void compute_values(
    const double *argument, const double *memory, double *result, double *workspace
) {
    double *next_memory = workspace + NEXT_MEMORY_OFFSET;
    (void)memory, (void)next_memory, (void)apply_softmax;
{{compute_values}}
}

static void compute_check_values(
    const double *argument, const double *memory, double *result, double *workspace
) {
    double *next_memory = workspace + NEXT_CHECK_MEMORY_OFFSET;
    (void)memory, (void)next_memory;
{{compute_check_values}}
}

// Advance the range checks by the time step `year`. Returns the last year that a violation in this
// time step affects, or -INFINITY if there is none.
static double run_checks(
    {{name}}_state *state, int year, const double *features, double *workspace
) {
    double values[CHECK_COUNT], flagged_until = -INFINITY;
    compute_check_values(features, state->check_memory, values, workspace);
    if (HAS_MEMORY)
        memcpy(state->check_memory, workspace + NEXT_CHECK_MEMORY_OFFSET, sizeof state->check_memory);
    for (int i = 0; i < CHECK_COUNT; i++) {
        int is_enabled = !LOOKBACK_YEARS[i] || year >= HISTORY_START_YEAR;
        if (is_enabled && IS_OUTSIDE(ACCEPTED_BOUNDS, i, values[i]))
            flagged_until = fmax(flagged_until, year + (double)LOOKBACK_YEARS[i]);
    }
    return flagged_until;
}

static int get_range_status(int year, double flagged_until) {
    int is_outside = flagged_until >= year || IS_OUTSIDE(TRAINED_YEARS, 0, year);
    return is_outside ? {{NAME}}_OUT_OF_RANGE : {{NAME}}_OK;
}

size_t {{name}}_state_size(void) { return sizeof({{name}}_state); }

int {{name}}_input(const char *name) {
    for (int i = 0; i < INPUT_COUNT; i++)
        if (!strcmp(name, INPUT_NAMES[i])) return i;
    return -1;
}

int {{name}}_target(const char *sector, const char *region) {
    for (int i = 0; i < TARGET_COUNT; i++)
        if (!strcmp(sector, SECTORS[i]) && !strcmp(region, REGIONS[i])) return i;
    return -1;
}

double {{name}}_get_coordinate(int target_index, const char *dimension) {
    if (target_index < 0 || target_index >= TARGET_COUNT) return NAN;
    for (int i = 0; DIMENSIONS[i]; i++)
        if (!strcmp(dimension, DIMENSIONS[i])) return COORDINATES[i * TARGET_COUNT + target_index];
    return NAN;
}

int {{name}}_set_category(double *inputs, const char *variable, const char *category) {
    for (int i = 0; i < INPUT_COUNT; i++) {
        if (!IS_CATEGORICAL[i] || strcmp(variable, VARIABLES[i])) continue;
        if (strcmp(category, CATEGORIES[i])) continue;
        for (int j = 0; j < INPUT_COUNT; j++)
            if (!strcmp(variable, VARIABLES[j])) inputs[j] = j == i;
        return {{NAME}}_OK;
    }
    return {{NAME}}_BAD_CATEGORY;
}

// Return whether each categorical input has 1 in exactly one column, and 0 in its other columns.
static int has_valid_categories(const double *inputs) {
    int selected_count = 0;
    for (int i = 0; i < INPUT_COUNT; i++) {
        if (!IS_CATEGORICAL[i]) continue;
        if (inputs[i] != 0 && inputs[i] != 1) return 0;
        selected_count += inputs[i] == 1;
        if (i + 1 < INPUT_COUNT && !strcmp(VARIABLES[i], VARIABLES[i + 1])) continue;
        if (selected_count != 1) return 0;
        selected_count = 0;
    }
    return 1;
}

static int has_valid_numbers(const double *inputs) {
    for (int i = 0; i < INPUT_COUNT; i++)
        if (!isfinite(inputs[i]) || (IS_LOG_RATIO[i] && inputs[i] <= 0)) return 0;
    return 1;
}

int {{name}}_start({{name}}_state *state, const double *baseline, int extrapolate) {
    double means[INPUT_COUNT];
    for (int i = 0; i < INPUT_COUNT; i++) {
        if (HAS_BASE_PERIOD[i] && !baseline) return {{NAME}}_NO_BASELINE;
        means[i] = HAS_BASE_PERIOD[i] ? baseline[i] : 0;
    }
    if (!has_valid_numbers(means)) return {{NAME}}_BAD_NUMBER;
    double *workspace = malloc(WORKSPACE_SIZE * sizeof *workspace);
    if (!workspace) return {{NAME}}_NO_ALLOCATION;
    memset(state, 0, sizeof *state);
    state->extrapolate = extrapolate;
    state->flagged_until = -INFINITY;
    compute_offset(means, state->offset, workspace);
    free(workspace);
    return {{NAME}}_OK;
}

static int is_step_year(int year) {
    return year >= FIRST_YEAR && (year - FIRST_YEAR) % TIME_STEP == 0;
}

static int run_time_steps(
    {{name}}_state *state, int year, const double *inputs, double *values, double *workspace
) {
    double raw_values[INPUT_COUNT], features[INPUT_COUNT], step_features[INPUT_COUNT];
    for (int i = 0; i < INPUT_COUNT; i++) raw_values[i] = IS_YEAR[i] ? year : inputs[i];
    if (!has_valid_categories(raw_values)) return {{NAME}}_BAD_CATEGORY;
    if (!has_valid_numbers(raw_values)) return {{NAME}}_BAD_NUMBER;
    transform_inputs(raw_values, state->offset, features, workspace);
    if (!state->extrapolate && (!HAS_MEMORY || year >= FIRST_YEAR))
        for (int i = 0; i < INPUT_COUNT; i++)
            if (IS_OUTSIDE(REFUSAL_BOUNDS, i, features[i])) return {{NAME}}_FAR_OUT;
    if (!HAS_MEMORY) {
        compute_values(features, state->memory, values, workspace);
        return get_range_status(year, run_checks(state, year, features, workspace));
    }
    int previous_year = state->has_started ? state->year : year - 1;
    if (year <= previous_year) return {{NAME}}_BAD_YEAR;
    if (year > FIRST_YEAR && year - previous_year > MAX_GAP_YEARS) return {{NAME}}_BAD_YEAR;
    for (int step_year = previous_year + 1; step_year <= year; step_year++) {
        if (!is_step_year(step_year)) continue;
        double fraction = (double)(step_year - previous_year) / (year - previous_year);
        for (int i = 0; i < INPUT_COUNT; i++)
            step_features[i] = (1 - fraction) * state->features[i] + fraction * features[i];
        compute_values(step_features, state->memory, values, workspace);
        memcpy(state->memory, workspace + NEXT_MEMORY_OFFSET, sizeof state->memory);
        double flagged_until = run_checks(state, step_year, step_features, workspace);
        state->flagged_until = fmax(state->flagged_until, flagged_until);
    }
    memcpy(state->features, features, sizeof features);
    if (!state->has_started) state->start_year = year;
    state->has_started = 1;
    state->year = year;
    return get_range_status(year, state->flagged_until);
}

// `values` is NULL if the caller discards them.
static int advance_to_year({{name}}_state *state, int year, const double *inputs, double *values) {
    double *workspace = malloc(WORKSPACE_SIZE * sizeof *workspace);
    if (!workspace) return {{NAME}}_NO_ALLOCATION;
    if (!values) values = workspace + VALUES_OFFSET;
    int status = run_time_steps(state, year, inputs, values, workspace);
    free(workspace);
    return status;
}

int {{name}}_remember({{name}}_state *state, int year, const double *inputs) {
    return HAS_MEMORY ? advance_to_year(state, year, inputs, NULL) : {{NAME}}_OK;
}

int {{name}}_step({{name}}_state *state, int year, const double *inputs, double *values) {
    if (HAS_MEMORY) {
        if (!is_step_year(year)) return {{NAME}}_BAD_YEAR;
        if (state->has_started && year <= state->year) return {{NAME}}_BAD_YEAR;
        double required_year = fmax(LATEST_START_YEAR, year - (double)LOOKBACK_STEPS * TIME_STEP);
        int start_year = state->has_started ? state->start_year : year;
        if (required_year < start_year) return {{NAME}}_NO_HISTORY;
    }
    return advance_to_year(state, year, inputs, values);
}
#endif
