// Runs frames: the core's starts, the host's layers between them, and the memory that both share.
//
// The core does not snoop caches. Whatever the host writes is flushed at once, so no line is ever
// dirty when another is invalidated, and a board may maintain more than it is asked to.
#ifndef DSE_NETWORK_H
#define DSE_NETWORK_H

#include <cfloat>
#include <cstring>
#include <string>

#include "design.h"
#include "driver.h"
#include "tables.h"

typedef DSE_VALUE Value;
typedef std::vector<float> Floats;

struct Failure {
    dse_status status;
    std::string message;
};

inline void require(bool holds, dse_status status, const std::string &message) {
    if (!holds) throw Failure{status, message};
}

// The model's file: a row of arrays, each behind its length in bytes, and then a CRC-32.
class Records {
public:
    Records(const void *data, size_t bytes) : at(static_cast<const uint8_t *>(data)), end(at + bytes) {
        const std::string magic = "dse model 1\n";
        require(bytes >= magic.size() + 4 && !std::memcmp(at, magic.data(), magic.size()), DSE_BAD_MODEL,
                "this is not a project's " DSE_MODEL_PATH ". The test bench's image must not go on a board.");
        uint32_t stored;
        std::memcpy(&stored, end -= 4, 4);
        require(crc32() == stored, DSE_BAD_MODEL, DSE_MODEL_PATH " is damaged or cut short. Copy it again.");
        at += magic.size();
    }

    std::pair<const uint8_t *, size_t> bytes() {
        uint64_t count;
        std::memcpy(&count, take(sizeof count), sizeof count);
        return {take(count), size_t(count)};
    }

    template <typename Item>
    std::vector<Item> next() {
        const auto found = bytes();
        std::vector<Item> items(found.second / sizeof(Item));
        std::copy_n(found.first, items.size() * sizeof(Item), reinterpret_cast<uint8_t *>(items.data()));
        return items;
    }

private:
    const uint8_t *at, *end;

    const uint8_t *take(uint64_t count) {
        require(count <= uint64_t(end - at), DSE_BAD_MODEL, DSE_MODEL_PATH " does not fit this driver. Emit both again.");
        return (at += count) - count;
    }

    uint32_t crc32() const {
        uint32_t table[256], crc = ~0u;
        for (uint32_t byte = 0; byte < 256; byte++) {
            table[byte] = byte;
            for (int bit = 0; bit < 8; bit++) table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0xedb88320 : 0);
        }
        for (const uint8_t *byte = at; byte < end; byte++) crc = table[(crc ^ *byte) & 255] ^ crc >> 8;
        return ~crc;
    }
};

class Network {
public:
    enum Origin { TRAINED, RANDOM, NO_SAMPLES } origin;
    dse_limits limits = {DSE_TIMEOUT_S, 0};
    // One frame, with the golden model's answers.
    std::vector<Floats> known_inputs, known_outputs;
    // Of the last frame.
    uint64_t saturations = 0, cycles = 0;
    double core_seconds = 0;
    const dse_board board;

    Network(const dse_board &board, Records records) : board(board), places(TENSORS.size()) {
        const std::vector<uint32_t> header = records.next<uint32_t>();
        require(header.at(0) == TABLES_FINGERPRINT, DSE_BAD_MODEL,
                DSE_MODEL_PATH " is for another model or design. Build the driver that came with it.");
        origin = Origin(header.at(1));
        require(origin != NO_SAMPLES, DSE_BAD_MODEL,
                DSE_MODEL_PATH " was made without samples, so it would give wrong answers. Emit again with --samples.");
        const std::vector<uint32_t> sizes = records.next<uint32_t>();
        const auto image = records.bytes();
        limits.saturations = sizes.at(1);
        read_tables(records);
        load(image.first, sizes.at(0), image.second);
    }

    void set_input(size_t number, const float *values) {
        const Terminal &input = INPUTS[number];
        require_idle();
        has_outputs = false;
        const std::vector<size_t> &order = input_orders[number];
        clipped_inputs[number] = order.empty() ? write(input.tensor, [&](size_t at) { return values[at]; })
                                               : write(input.tensor, [&](size_t at) { return values[order[at]]; });
    }

    // The same, from channels, rows and columns.
    void set_first_input(const Floats &values) {
        require_idle();
        has_outputs = false;
        clipped_inputs[0] = write(INPUTS[0].tensor, [&](size_t at) { return values[at]; });
    }

    void run() {
        saturations = cycles = core_seconds = 0;
        for (size_t number = 0; number < INPUTS.size(); number++) {
            require(clipped_inputs[number] >= 0, DSE_MISUSE,
                    "set the input '" + std::string(INPUTS[number].name) + "' before each run.");
            saturations += clipped_inputs[number];
        }
        clipped_inputs.assign(INPUTS.size(), -1);
        for (size_t index = 0; index < PARTS.size(); index++)
            PARTS[index].on_host ? run_on_host(PARTS[index], constants[index]) : run_on_core(entries[index]);
        has_outputs = true;
    }

    void require_outputs() const {
        require(has_outputs, DSE_MISUSE, "take outputs after a run that finished, and before setting an input.");
    }

    Floats output(size_t number) {
        const Terminal &output = OUTPUTS[number];
        if (output.tensor < 0) return Floats(output.constant.begin(), output.constant.end());
        const Line nested = read(output.tensor).values;
        const std::vector<size_t> &order = output_orders[number];
        Floats values(nested.size());
        for (size_t at = 0; at < nested.size(); at++) values[order.empty() ? at : order[at]] = float(nested[at]);
        return values;
    }

    Array read(int index) {
        const Tensor &tensor = TENSORS[index];
        const Place &place = places[index];
        const size_t pixels = tensor.shape.pixels();
        if (!tensor.viewed.empty()) return view(tensor);
        if (!tensor.is_shared) return {tensor.shape, Line(place.floats.begin(), place.floats.end())};
        Array array = {tensor.shape, Line(tensor.shape.size())};
        maintain(board.invalidate, place.address, place.bytes);
        for (int channel = 0; channel < tensor.shape.channels; channel++) {
            const Value *lane = first_value(index, channel);
            const double scale = place.scales.empty() ? 1 : place.scales[channel];
            double *real = &array.values[channel * pixels];
            for (size_t at = 0; at < pixels; at++) real[at] = (lane[at * DSE_LANES] - place.zero) * scale;
        }
        return array;
    }

private:
    // The longest on these processors.
    static constexpr size_t CACHE_LINE_BYTES = 64;

    // In shared memory, a tensor is integers from low to high: real = (integer - zero) * scale.
    struct Place {
        size_t address, bytes;
        int32_t zero, low, high;
        // Whether its range came from samples. Otherwise clipping is the model file's own.
        bool is_calibrated;
        // A scale for each channel, or none if the design computes in floats.
        Floats scales, floats;
    };

    uint8_t *memory = nullptr;
    uint64_t physical_address = 0;
    std::vector<Place> places;
    std::vector<uint32_t> entries;
    std::vector<Arrays> constants;
    std::vector<std::vector<size_t>> input_orders, output_orders;
    // -1 until the input is set.
    std::vector<int64_t> clipped_inputs = std::vector<int64_t>(INPUTS.size(), -1);
    bool has_outputs = false;

    void read_tables(Records &records) {
        for (size_t index = 0; index < TENSORS.size(); index++) {
            if (!TENSORS[index].is_shared) continue;
            const Shape &shape = TENSORS[index].shape;
            const size_t planes = (shape.channels + DSE_LANES - 1) / DSE_LANES;
            const std::vector<int64_t> found = records.next<int64_t>();
            places[index] = {size_t(found.at(0)), planes * shape.pixels() * DSE_LANES * sizeof(Value),
                             int32_t(found.at(1)), int32_t(found.at(2)), int32_t(found.at(3)),
                             found.at(4) != 0, records.next<float>(), {}};
        }
        for (const Part &part : PARTS) {
            entries.push_back(part.on_host ? 0 : records.next<uint32_t>().at(0));
            constants.emplace_back();
            if (!part.on_host) continue;
            for (const Shape &shape : records.next<Shape>()) constants.back().push_back({shape, records.next<double>()});
        }
        for (const Terminal &input : INPUTS) {
            known_inputs.push_back(records.next<float>());
            input_orders.push_back(file_order(input));
        }
        for (const Terminal &output : OUTPUTS) {
            known_outputs.push_back(records.next<float>());
            output_orders.push_back(file_order(output));
        }
    }

    void load(const uint8_t *image, size_t map_bytes, size_t image_bytes) {
        const size_t bytes = whole_lines(map_bytes + image_bytes);
        require_idle();
        board.write(DSE_FINGERPRINT_REGISTER, DSE_FINGERPRINT);
        require_hardware(board.read(DSE_FINGERPRINT_REGISTER) == DSE_FINGERPRINT);
        memory = static_cast<uint8_t *>(board.allocate(bytes, &physical_address));
        require(memory, DSE_BOARD_FAILED,
                "there are no " + std::to_string(bytes) + " bytes of contiguous memory. Reserve that many.");
        require(physical_address % 4096 == 0 && physical_address >> 32 == (physical_address + bytes - 1) >> 32,
                DSE_BOARD_FAILED, "the memory must start on a 4 KiB page, and cross no multiple of 4 GiB.");
        // Cleared maps keep an earlier program's answers from passing the self-test.
        std::copy_n(image, image_bytes, std::fill_n(memory, map_bytes, 0));
        maintain(board.flush, 0, bytes);
    }

    void require_idle() const {
        require(!(board.read(DSE_STATUS) & DSE_STATUS_BUSY), DSE_TIMED_OUT,
                "the core is still busy with an earlier run. Load the bitstream again.");
    }

    static void require_hardware(bool holds) {
        require(holds, DSE_WRONG_HARDWARE, "the fabric holds another design. Load this project's bitstream.");
    }

    void run_on_core(uint32_t entry) {
        for (uint32_t base : DSE_BASES) {
            board.write(base, uint32_t(physical_address));
            board.write(base + 4, uint32_t(physical_address >> 32));
        }
        board.write(DSE_FINGERPRINT_REGISTER, DSE_FINGERPRINT);
        board.write(DSE_ENTRY, entry);
        board.write(DSE_STATUS, DSE_STATUS_DONE);
        const double started = board.seconds();
        board.write(DSE_START, 1);
        uint32_t status = 0;
        while (!(status & DSE_STATUS_DONE)) {
            // The time comes first, so that a process that was kept waiting still sees the end.
            const bool is_late = board.seconds() - started > limits.timeout_s;
            status = board.read(DSE_STATUS);
            if (is_late && !(status & DSE_STATUS_DONE))
                throw Failure{DSE_TIMED_OUT, "the core did not finish in " + std::to_string(limits.timeout_s) +
                                                 " s. Check its clock and ports, and load the bitstream again."};
        }
        core_seconds += board.seconds() - started;
        require(!(status & DSE_STATUS_BUS_ERROR), DSE_BUS_FAULT,
                "the memory answered the core with an error. Check that its ports reach the buffer's address.");
        require_hardware(board.read(DSE_STEPS) > 0);
        saturations += board.read(DSE_SATURATIONS);
        if (DSE_CYCLES) cycles += board.read(DSE_CYCLES);
    }

    void run_on_host(const Part &part, const Arrays &part_constants) {
        Arrays in;
        for (int tensor : part.inputs) in.push_back(read(tensor));
        in.insert(in.end(), part_constants.begin(), part_constants.end());
        const Shape &shape = TENSORS[part.target].shape;
        Array out = {shape, Line(shape.size())};
        part.on_host(in, out);
        saturations += write(part.target, [&](size_t at) { return float(out.values[at]); });
    }

    Array view(const Tensor &tensor) {
        Line joined;
        for (int index : tensor.viewed) {
            const Line part = read(index).values;
            joined.insert(joined.end(), part.begin(), part.end());
        }
        const auto first = joined.begin() + tensor.first_channel * tensor.shape.pixels();
        return {tensor.shape, Line(first, first + tensor.shape.size())};
    }

    // Takes real values by channel, row and column. Returns how many lay beyond the samples' range.
    template <typename RealAt>
    size_t write(int index, RealAt real_at) {
        const Shape &shape = TENSORS[index].shape;
        Place &place = places[index];
        if (!TENSORS[index].is_shared) {
            place.floats.resize(shape.size());
            for (size_t at = 0; at < shape.size(); at++) place.floats[at] = real_at(at);
            return 0;
        }
        // A tensor may share its first and last lines with one that the core wrote.
        maintain(board.invalidate, place.address, place.bytes);
        size_t clipped = 0;
        const size_t pixels = shape.pixels();
        for (int channel = 0; channel < shape.channels; channel++) {
            Value *lane = first_value(index, channel);
            for (size_t at = 0; at < pixels; at++)
                lane[at * DSE_LANES] = encode(real_at(channel * pixels + at), place, channel, clipped);
        }
        maintain(board.flush, place.address, place.bytes);
        return place.is_calibrated ? clipped : 0;
    }

    // The core multiplies idle lanes by zero, so shared memory must hold only finite numbers.
    static Value encode(float real, const Place &place, int channel, size_t &clipped) {
        if (std::isnan(real)) real = 0;
        if (place.scales.empty()) return Value(std::min(std::max(real, -FLT_MAX), FLT_MAX));
        // Adding this rounds a float to a whole number, ties to even, with no call to the library.
        const float rounder = 0x1.8p23f;
        const float steps = std::min(std::max(real / place.scales[channel], -1e6f), 1e6f);
        const int32_t level = int32_t(steps + rounder) - int32_t(rounder) + place.zero;
        const int32_t kept = std::min(std::max(level, place.low), place.high);
        clipped += kept != level;
        return Value(kept);
    }

    // A map is planes, in which a word holds one pixel of DSE_LANES channels.
    Value *first_value(int index, int channel) const {
        const size_t plane = channel / DSE_LANES * DSE_LANES * TENSORS[index].shape.pixels();
        return reinterpret_cast<Value *>(memory + places[index].address) + plane + channel % DSE_LANES;
    }

    static size_t whole_lines(size_t bytes) {
        return (bytes + CACHE_LINE_BYTES - 1) / CACHE_LINE_BYTES * CACHE_LINE_BYTES;
    }

    static void maintain(int operation(size_t, size_t), size_t offset, size_t bytes) {
        const size_t first = offset / CACHE_LINE_BYTES * CACHE_LINE_BYTES;
        require(operation(first, whole_lines(offset + bytes) - first) == 0, DSE_BOARD_FAILED,
                "the cache could not be flushed or invalidated.");
    }

    // Where each of a tensor's values lies in the file's order; nothing if the orders are the same.
    static std::vector<size_t> file_order(const Terminal &terminal) {
        if (std::is_sorted(terminal.order.begin(), terminal.order.end())) return {};
        std::vector<size_t> order = {0};
        for (int axis : terminal.order) {
            size_t stride = 1;
            for (size_t inner = axis + 1; inner < terminal.shape.size(); inner++) stride *= terminal.shape[inner];
            std::vector<size_t> longer;
            for (size_t place : order)
                for (size_t step = 0; step < terminal.shape[axis]; step++) longer.push_back(place + step * stride);
            order.swap(longer);
        }
        return order;
    }
};

#endif
