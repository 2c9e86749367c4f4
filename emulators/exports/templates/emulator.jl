{{header}}
#
#     state = {{module}}.start(baseline = ..., history = ...)
#     state, values = {{module}}.step(state, Dict("year" => ..., ...))

module {{module}}

"The (variable, region or category) of each input column. A global input has `nothing`."
const INPUTS = Tuple{String,Union{String,Nothing}}[
{{input_names}}
]

"The (sector, region) of each value that `step` returns."
const TARGETS = Tuple{String,String}[
{{target_names}}
]

function parse_array(::Type{T}, text, shape...) where {T}
    values = [parse(T, token) for token in split(text)]
    return collect(T === Int ? Int : Float64, reshape(values, shape))
end

{{constants}}

"The `lat`, `lon` and `month` of each of the `TARGETS`, for the dimensions that exist."
const COORDINATES = (; {{coordinates}})

const FIRST_YEAR, TIME_STEP, MAX_GAP_YEARS = {{first_year}}, {{time_step}}, {{max_gap_years}}
const LATEST_START_YEAR = {{latest_start_year}}  # A run that starts by then needs no history.
const LOOKBACK_STEPS = {{lookback_steps}}[1]
const HAS_MEMORY = LOOKBACK_STEPS > 0
const IS_CATEGORICAL = {{is_categorical}} .== 1
const HAS_BASE_PERIOD = {{has_base_period}} .== 1
const IS_LOG_RATIO = {{is_log_ratio}} .== 1
const ACCEPTED_BOUNDS, REFUSAL_BOUNDS = {{accepted_bounds}}, {{refusal_bounds}}
const MEMORY_SHAPES = Tuple{Int,Int}[{{memory_shapes}}]
const CHECK_MEMORY_SHAPES = Tuple{Int,Int}[{{check_memory_shapes}}]
const LOOKBACK_YEARS, HISTORY_START_YEAR = {{lookback_years}}, {{history_start_year}}[1]
const TRAINED_YEARS = {{trained_years}}

sigmoid(x) = 1 / (1 + exp(-x))
relu(x) = max(x, 0.0)
@noinline get_column(matrix, m) = matrix[:, m]
@noinline set_column!(matrix, m, values) = matrix[:, m] = values
@noinline take_elements(values, indices) = values[indices]
@noinline map_elements(f::F, vectors::Vararg{Vector{Float64},N}) where {F,N} = f.(vectors...)
@noinline scatter_add!(total, indices, values) = total[indices] += values

@noinline function softmax(values)
    weights = exp.(values .- maximum(values))
    return weights ./ sum(weights)
end

@noinline function apply_affine(inputs, weights, m, bias)
    result = zeros(size(weights, 1)) .+ bias
    for j in eachindex(inputs), i in eachindex(result)
        @inbounds result[i] += inputs[j] * weights[i, j, m]
    end
    return result
end

function compute_offset(argument)
{{compute_offset}}
end

function transform_inputs(argument, memory)
{{transform_inputs}}
end

function compute_values!(next_memory, argument, memory)
{{compute_values}}
end

function compute_check_values!(next_memory, argument, memory)
{{compute_check_values}}
end

"The state of a run. It is immutable, so an optimiser can branch from it."
struct State
    offset::Vector{Float64}
    extrapolate::Bool
    memory::Vector{Matrix{Float64}}
    features::Vector{Float64}
    check_memory::Vector{Matrix{Float64}}
    flagged_until::Float64
    start_year::Union{Int,Nothing}
    year::Union{Real,Nothing}
    in_range::Bool
end

throw_error(message) = throw(ArgumentError(message))
format_input((variable, region)) = region === nothing ? variable : "$variable[$region]"
is_step_year(year) = year >= FIRST_YEAR && (year - FIRST_YEAR) % TIME_STEP == 0
find_outside(bounds, values) = (values .< bounds[1, :]) .| (values .> bounds[2, :])
allocate_like(memory) = Matrix{Float64}[similar(array) for array in memory]

function get_entry(entries, name, source_name)
    if !(entries isa Union{AbstractDict,NamedTuple})
        throw_error("$source_name must be a Dict or a NamedTuple.")
    end
    key = keytype(entries) === Symbol ? Symbol(name) : name
    return haskey(entries, key) ? entries[key] : throw_error("$source_name lacks $name.")
end

"Return the value of the input column `index`: a number, or 1 or 0 for a category."
function read_column(entries, index, source_name)::Float64
    variable, label = INPUTS[index]
    value = get_entry(entries, variable, source_name)
    if IS_CATEGORICAL[index]
        category = string(value)
        if !((variable, category) in INPUTS)
            categories = join((label for (name, label) in INPUTS if name == variable), ", ")
            throw_error("Unknown category $(repr(category)) of $variable; expected $categories.")
        end
        return category == label
    end
    value = label === nothing ? value : get_entry(value, label, "$variable in $source_name")
    if !(value isa Real && isfinite(value))
        throw_error("$(format_input(INPUTS[index])) must be a finite number, not $(repr(value)).")
    elseif IS_LOG_RATIO[index] && value <= 0
        throw_error("$(format_input(INPUTS[index])) must be positive under a log ratio.")
    end
    return value
end

function read_year(drivers)
    HAS_MEMORY && return Int(get_entry(drivers, "year", "`drivers`"))
    has_year = drivers isa Union{AbstractDict,NamedTuple} && "year" in string.(keys(drivers))
    return has_year ? get_entry(drivers, "year", "`drivers`") : nothing
end

"Return the range checks' next memory, and the last year that a violation in `year` affects."
function run_checks(memory, features, year)
    next_memory = allocate_like(memory)
    violated = find_outside(ACCEPTED_BOUNDS, compute_check_values!(next_memory, features, memory))
    violated .&= (LOOKBACK_YEARS .== 0) .| (year >= HISTORY_START_YEAR)
    return next_memory, maximum(year .+ LOOKBACK_YEARS[violated]; init = -Inf)
end

function advance_state(state, drivers, year)
    raw_values = [read_column(drivers, index, "`drivers`") for index in eachindex(INPUTS)]
    features = transform_inputs(raw_values, [reshape(state.offset, :, 1)])
    refused = find_outside(REFUSAL_BOUNDS, features)
    if any(refused) && !state.extrapolate && (!HAS_MEMORY || year >= FIRST_YEAR)
        names = join(format_input.(INPUTS[refused]), ", ")
        throw_error("Far outside the training range: $names. Check the units and the baseline.")
    end
    memory, values = state.memory, Float64[]
    check_memory, flagged_until = state.check_memory, state.flagged_until
    if HAS_MEMORY
        previous_year = something(state.year, year - 1)
        if year <= previous_year
            throw_error("The state has reached $previous_year, so it cannot step to $year.")
        elseif year > FIRST_YEAR && year - previous_year > MAX_GAP_YEARS
            throw_error("This emulator has memory, and interpolates across $MAX_GAP_YEARS years at most.")
        end
        for step_year in filter(is_step_year, previous_year+1:year)
            fraction = (step_year - previous_year) / (year - previous_year)
            step_features = (1 - fraction) * state.features + fraction * features
            previous_memory, memory = memory, allocate_like(memory)
            values = compute_values!(memory, step_features, previous_memory)
            check_memory, last_flagged_year = run_checks(check_memory, step_features, step_year)
            flagged_until = max(flagged_until, last_flagged_year)
        end
        in_range = flagged_until < year
    else
        values = compute_values!(memory, features, memory)
        check_values = compute_check_values!(check_memory, features, check_memory)
        in_range = !any(find_outside(ACCEPTED_BOUNDS, check_values))
    end
    start_year = HAS_MEMORY ? something(state.start_year, year) : nothing
    in_range &= year === nothing || TRAINED_YEARS[1] <= year <= TRAINED_YEARS[2]
    next_state = State(
        state.offset, state.extrapolate, memory, features, check_memory, flagged_until,
        start_year, year, in_range,
    )
    return next_state, values
end

"""
    start(; baseline, history, extrapolate = false)

Return the state before the first `step`. `baseline` has your series' mean over each base period,
in the layout of `drivers`. `history` has the `drivers` of earlier years, oldest first, for an
emulator with memory. Inputs far outside the training range are refused unless `extrapolate` is set.
"""
function start(; baseline = (;), history = (), extrapolate = false)
    means = [
        HAS_BASE_PERIOD[index] ? read_column(baseline, index, "`baseline`") : 0.0
        for index in eachindex(INPUTS)
    ]
    memory = Matrix{Float64}[zeros(shape) for shape in MEMORY_SHAPES]
    check_memory = Matrix{Float64}[zeros(shape) for shape in CHECK_MEMORY_SHAPES]
    state = State(
        compute_offset(means), extrapolate, memory, zero(means), check_memory, -Inf,
        nothing, nothing, true,
    )
    for drivers in (HAS_MEMORY ? history : ())
        state, _ = advance_state(state, drivers, read_year(drivers))
    end
    return state
end

"""
    step(state, drivers)

Advance to the `year` of `drivers`, which is a Dict or NamedTuple by input. A regional input is one
by region, and a categorical input is the category's name. Returns the next state, and the values in
the order of `TARGETS`. An emulator without a time axis needs no `year`.
"""
function step(state::State, drivers)
    year = read_year(drivers)
    if HAS_MEMORY
        if !is_step_year(year)
            throw_error("$year is no time step: they are every $TIME_STEP years from $FIRST_YEAR.")
        end
        required_year = Int(max(LATEST_START_YEAR, year - LOOKBACK_STEPS * TIME_STEP))
        is_later = year > something(state.year, year - 1)
        if is_later && required_year < something(state.start_year, year)
            throw_error("$year depends on the inputs from $required_year on. Pass them as `history`.")
        end
    end
    state, values = advance_state(state, drivers, year)
    state.in_range || @warn "This step is outside the training range. See `in_range`." maxlog = 1
    return state, values
end

end
