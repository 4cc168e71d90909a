// The C functions of driver.h, and the self-test.
#include "driver.h"

#include <cstdio>

#include "queue.h"
#include "vision.h"

struct dse_network : Queue {
    using Queue::Queue;
    // Of the picture that an input was made from, if it was: the next frame's, and the last one's.
    Size next_picture = {0, 0}, picture = {0, 0};
    std::string timing;

    void submit(bool is_checked = false) {
        Queue::submit(is_checked);
        pictures.push_back(next_picture);
    }

    void collect() {
        if (!pictures.empty()) picture = pictures.front(), pictures.pop_front();
        Queue::collect();
    }

private:
    std::deque<Size> pictures;
};

namespace {

const std::vector<Preparer> PREPARERS = {
#include "preparer.h"
};
// The cells of the timing table that name the model and the design.
const char BUILD_CELLS[] = {{ build_cells | c_string }};

void decode([[maybe_unused]] Network &network, [[maybe_unused]] Candidates &found) {
{% if tables.heads %}
    found.all = network.candidates(found.min_score);
{% else %}
{% for statement in prediction %}
    {{ statement }};
{% else %}
    throw Failure{DSE_MISUSE, "this model is no classifier or detector that dse knows. Take its outputs."};
{% endfor %}
{% endif %}
}

std::string last_error;

template <typename Action>
dse_status guarded(Action action) {
    const auto failure = failure_of(action);
    if (!failure) return DSE_OK;
    last_error = failure->message;
    return failure->status;
}

std::vector<dse_tensor> described(const std::vector<Terminal> &terminals) {
    std::vector<dse_tensor> tensors;
    for (const Terminal &each : terminals) {
        const size_t size = each.tensor < 0 ? each.constant.size() : TENSORS[each.tensor].shape.size();
        tensors.push_back({each.name, each.shape.size(), each.shape.data(), size});
    }
    return tensors;
}

const std::vector<dse_tensor> INPUT_TENSORS = described(INPUTS), OUTPUT_TENSORS = described(OUTPUTS);

size_t find(const std::vector<dse_tensor> &tensors, const std::string &name, size_t size) {
    std::string names;
    for (size_t index = 0; index < tensors.size(); index++) {
        names += (index ? ", '" : "'") + std::string(tensors[index].name) + "'";
        if (name != tensors[index].name) continue;
        require(size == tensors[index].size, DSE_MISUSE,
                "'" + name + "' has " + std::to_string(tensors[index].size) + " values, not " + std::to_string(size) + ".");
        return index;
    }
    throw Failure{DSE_MISUSE, "the model has no '" + name + "' there. It has " + names + "."};
}

void require_trained(const Network &network) {
    require(network.origin == Network::TRAINED, DSE_BAD_MODEL,
            "the model has no trained weights, so only the self-test may run it. Emit one that has.");
}

// The core's numbers are exact. The host's layers may differ in a float's last bits.
void check_answers(Network &network) {
    for (size_t number = 0; number < OUTPUTS.size(); number++) {
        const Floats found = network.output(number), &known = network.known_outputs[number];
        float largest = 0;
        for (float value : known) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
        const bool is_the_hosts = OUTPUTS[number].tensor >= 0 && !TENSORS[OUTPUTS[number].tensor].is_shared;
        const float tolerance = (Map::HAS_FLOATS ? 1e-3f : is_the_hosts ? 2e-5f : 1e-6f) * largest;
        size_t wrong = 0;
        for (size_t at = 0; at < found.size(); at++) {
            const bool is_same = found[at] == known[at] || (std::isnan(found[at]) && std::isnan(known[at]));
            wrong += !is_same && !(std::abs(found[at] - known[at]) <= tolerance);
        }
        require(!wrong, DSE_WRONG_ANSWER,
                std::to_string(wrong) + " of the " + std::to_string(found.size()) + " values of '" + OUTPUTS[number].name +
                    "' are wrong. Check the ports' widths, the cache maintenance, and that the design met its clock.");
    }
}

// A run of some length shows the clock that the fabric really has.
double clock_mhz(const Counters &counters) {
    const double measured = counters.cycles / counters.seconds / 1e6;
    const bool differs = counters.cycles > 1e6 && std::abs(measured / DSE_CLOCK_MHZ - 1) > 0.05;
    return differs ? measured : DSE_CLOCK_MHZ;
}

void require_none_pending(const dse_network &network) {
    require(!network.pending(), DSE_MISUSE, "some frames are in flight. Collect them first.");
}

void collect(dse_network &network) {
    network.collect();
    if (network.counters.saturations > network.limits.saturations)
        throw Failure{DSE_SATURATED, "values were clipped " + std::to_string(network.counters.saturations) +
                                         " times, over the limit of " + std::to_string(network.limits.saturations) +
                                         ". Check the input's scale, or emit again with frames like this one among the samples."};
}

// Runs the known inputs as many frames at once, and returns the seconds without the conversions.
double run_known(dse_network &network, size_t frames) {
    double seconds = 0;
    const auto timed = [&](auto action) {
        const double started = network.board.seconds() - network.checking_seconds;
        action();
        seconds += network.board.seconds() - network.checking_seconds - started;
    };
    try {
        for (size_t frame = 0; frame < frames; frame++) {
            network.open_frame();
            network.next_picture = {0, 0};
            for (size_t number = 0; number < INPUTS.size(); number++)
                network.set_input(number, network.known_inputs[number].data());
            timed([&] { network.submit(true); });
        }
        while (network.pending()) {
            timed([&] {
                network.collect();
                if (HEADS.empty()) return;
                Candidates candidates(DSE_MIN_SCORE, DSE_MAX_OVERLAP);
                decode(network, candidates);
                candidates.best();
            });
            check_answers(network);
        }
    } catch (...) {
        while (network.pending()) failure_of([&] { network.collect(); });
        throw;
    }
    return seconds;
}

}  // namespace

const char *dse_error(void) { return last_error.c_str(); }

const dse_tensor *dse_input(size_t index) { return index < INPUTS.size() ? &INPUT_TENSORS[index] : nullptr; }

const dse_tensor *dse_output(size_t index) { return index < OUTPUTS.size() ? &OUTPUT_TENSORS[index] : nullptr; }

dse_status dse_open(dse_network **network, const dse_board *board, const void *model, size_t bytes) {
    *network = nullptr;
    return guarded([&] {
        require(board, DSE_BOARD_FAILED, "the board did not open.");
        *network = new dse_network(*board, Records(model, bytes));
    });
}

void dse_close(dse_network *network) { delete network; }

dse_limits *dse_limits_of(dse_network *network) { return &network->limits; }

dse_status dse_set_input(dse_network *network, const char *name, const float *values, size_t size) {
    return guarded([&] {
        require_trained(*network);
        const size_t number = find(INPUT_TENSORS, name, size);
        require(std::all_of(values, values + size, [](float value) { return std::isfinite(value); }), DSE_MISUSE,
                "some values of '" + std::string(name) + "' are not finite.");
        network->open_frame();
        network->set_input(number, values);
        network->next_picture = {0, 0};
    });
}

dse_status dse_set_picture(dse_network *network, const uint8_t *rgb, int width, int height) {
    return guarded([&] {
        require_trained(*network);
        require(!PREPARERS.empty(), DSE_MISUSE, "this model does not read one picture. Set its inputs' values.");
        require(width > 0 && height > 0, DSE_MISUSE, "the picture is empty.");
        network->open_frame();
        network->set_nested_input(0, PREPARERS[0].frame(rgb, {width, height}).data());
        network->next_picture = {width, height};
    });
}

dse_status dse_run(dse_network *network) {
    return guarded([&] {
        require_none_pending(*network);
        network->submit();
        collect(*network);
    });
}

size_t dse_room(const dse_network *network) { return network->room(); }

size_t dse_pending(const dse_network *network) { return network->pending(); }

dse_status dse_submit(dse_network *network) {
    return guarded([&] { network->submit(); });
}

dse_status dse_collect(dse_network *network) {
    return guarded([&] { collect(*network); });
}

dse_status dse_get_output(dse_network *network, const char *name, float *values, size_t size) {
    return guarded([&] {
        const size_t number = find(OUTPUT_TENSORS, name, size);
        network->require_outputs();
        std::copy_n(network->output(number).begin(), size, values);
    });
}

dse_status dse_predict(dse_network *network, double min_score, double max_overlap,
                       dse_prediction found[DSE_MAX_PREDICTIONS], size_t *count) {
    *count = 0;
    return guarded([&] {
        network->require_outputs();
        Candidates candidates(min_score, max_overlap);
        decode(*network, candidates);
        for (const Candidate &each : candidates.best()) {
            const Box corners = {each.box[0], each.box[1], each.box[2], each.box[3]};
            const bool is_placed = candidates.has_boxes && network->picture.width;
            const Box box = is_placed ? PREPARERS[0].to_picture(corners, network->picture) : corners;
            found[*count] = {each.class_index, candidates.has_boxes, each.score, {}};
            std::copy(box.begin(), box.end(), found[(*count)++].box);
        }
    });
}

dse_status dse_self_test(dse_network *network, int frames, const char **row) {
    return guarded([&] {
        require(frames > 0, DSE_MISUSE, "the self-test needs at least one frame.");
        require_none_pending(*network);
        // This tries every core and every place in memory.
        run_known(*network, network->room());
        std::vector<double> times_ms, clocks_mhz;
        for (int frame = 0; frame < frames; frame++) {
            times_ms.push_back(1000 * run_known(*network, DSE_BATCH));
            clocks_mhz.push_back(clock_mhz(network->counters));
        }
        std::sort(times_ms.begin(), times_ms.end());
        char figures[64];
        // An interruption only ever makes the clock seem slower.
        std::snprintf(figures, sizeof figures, ",%.4f,%.6f,", *std::max_element(clocks_mhz.begin(), clocks_mhz.end()), times_ms[frames / 2]);
        network->timing = std::string(network->board.name) + "," + BUILD_CELLS + figures +
                          (network->counters.cycles ? std::to_string(network->counters.cycles) : "") + "\n";
        *row = network->timing.c_str();
    });
}
