// Runs the network on a device: the C simulation's, or your board's.
#ifndef DSE_RUNTIME_H
#define DSE_RUNTIME_H

#include <cfloat>
#include <cstring>
#include <fstream>
#include <stdexcept>
#include <string>

#include "network.h"

struct Device {
    // MEMORY_WORDS * LANES values, aligned to 128 bytes, that the kernel's masters can reach.
    virtual Value *memory() = 0;
    // Writes the registers, starts the kernel and waits until it is done.
    virtual void call(const Job &job, const Scaling &scaling) = 0;
    // Cache upkeep: after the host writes these values, and before it reads them.
    virtual void flush(const Value *, size_t) {}
    virtual void invalidate(const Value *, size_t) {}
    virtual ~Device() {}
};

// A file that `make weights` wrote: a row of arrays, each behind its length in bytes.
class Records {
    std::string path;
    std::ifstream file;

public:
    explicit Records(const std::string &path) : path(path), file(path, std::ios::binary) {
        if (next<int64_t>() != std::vector<int64_t>{2, FINGERPRINT})
            throw std::runtime_error(path + ": made for another table. Emit the project again.");
    }

    template <typename Item>
    std::vector<Item> next() {
        uint64_t bytes = 0;
        file.read(reinterpret_cast<char *>(&bytes), sizeof bytes);
        std::vector<Item> items(bytes / sizeof(Item));
        file.read(reinterpret_cast<char *>(items.data()), items.size() * sizeof(Item));
        if (!file) throw std::runtime_error(path + ": missing or cut short. Run make weights.");
        return items;
    }
};

// A tensor in shared memory holds integers from low to high: real = (integer - zero) * scale.
struct Format {
    int32_t zero, low, high;
    std::vector<float> scales;  // one for each channel; none if the tensor holds floats
};

// For each frame: set every input, run, and take each output.
class Network {
    Device &device;
    std::vector<float> floats;
    std::vector<Format> formats;
    std::vector<Scaling> scalings;
    std::vector<Arrays> constants;

public:
    // Weights whose ranges are guesses serve only a test of the logic.
    Network(Device &device, const std::string &weights_path, bool is_logic_test = false)
        : device(device), floats(HOST_FLOATS), constants(STEPS.size()) {
        Records records(weights_path);
        if (records.next<int32_t>().at(0) && !is_logic_test)
            throw std::runtime_error(weights_path + ": made without samples, so it would give wrong "
                                     "answers. Put real frames in samples.npz, and run make weights.");
        while (formats.size() < TENSORS.size()) {
            const std::vector<int32_t> integers = records.next<int32_t>();
            formats.push_back({integers.at(0), integers.at(1), integers.at(2), records.next<float>()});
        }
        Value *end = std::fill_n(device.memory(), WEIGHTS_ADDRESS * LANES, Value(0));
        for (size_t index = 0; index < STEPS.size(); index++) {
            for (int job = 0; job < STEPS[index].jobs; job++) {
                scalings.push_back(records.next<Scaling>().at(0));
                const std::vector<Value> weights = records.next<Value>();
                end = std::copy(weights.begin(), weights.end(), end);
            }
            if (!STEPS[index].on_host) continue;
            for (const Shape &shape : records.next<Shape>())
                constants[index].push_back({shape, records.next<double>()});
        }
        device.flush(device.memory(), MEMORY_WORDS * LANES);
    }

    // A frame and an output are real values in the model file's own shape, the last axis fastest.
    void set_input(size_t number, const std::vector<float> &frame) {
        const Terminal &input = INPUTS.at(number);
        if (frame.size() != TENSORS[input.tensor].shape.size())
            throw std::invalid_argument(std::string(input.name) + ": wrong number of values");
        std::vector<float> nested;
        for (size_t at : file_places(input)) nested.push_back(frame[at]);
        write(input.tensor, nested);
    }

    std::vector<float> output(size_t number) {
        const Terminal &output = OUTPUTS.at(number);
        if (output.tensor < 0) return output.constant;
        const Line nested = read(output.tensor).values;
        const std::vector<size_t> places = file_places(output);
        std::vector<float> values(nested.size());
        for (size_t at = 0; at < nested.size(); at++) values[places[at]] = float(nested[at]);
        return values;
    }

    void run() {
        for (size_t index = 0; index < STEPS.size(); index++) run_step(index);
    }

    void run_step(size_t index) {
        const NetworkStep &step = STEPS[index];
        for (int job = step.first_job; job < step.first_job + step.jobs; job++)
            device.call(JOBS[job], scalings[job]);
        if (!step.on_host) return;
        Arrays in;
        for (int tensor : step.inputs) in.push_back(read(tensor));
        in.insert(in.end(), constants[index].begin(), constants[index].end());
        const Shape &shape = TENSORS[step.targets[0]].shape;
        Array out = {shape, Line(shape.size())};
        step.on_host(in, out);
        write(step.targets[0], out.values);
    }

    // The real value of the least bit of one of a tensor's values; 0 if it holds floats.
    double resolution(int index, size_t at) const {
        const std::vector<float> &scales = formats[index].scales;
        return scales.empty() ? 0 : scales[at / TENSORS[index].shape.pixels()];
    }

    // Both take real values, in the order channel, row, column.
    Array read(int index) {
        const Tensor &tensor = TENSORS[index];
        Array array = {tensor.shape, Line(tensor.shape.size())};
        if (tensor.on_host) {
            std::copy_n(&floats[tensor.address], array.values.size(), array.values.begin());
            return array;
        }
        device.invalidate(start(tensor), padded_size(tensor));
        each_value(tensor, [&](Value &value, size_t at) {
            array.values[at] = {{ "value" if design.is_float else "(value - formats[index].zero) * resolution(index, at)" }};
        });
        return array;
    }

    template <typename Real>
    void write(int index, const std::vector<Real> &values) {
        const Tensor &tensor = TENSORS[index];
        if (values.size() != tensor.shape.size())
            throw std::invalid_argument(std::string(tensor.name) + ": wrong number of values");
        if (tensor.on_host) {
            std::copy(values.begin(), values.end(), &floats[tensor.address]);
            return;
        }
        // A tensor may share its first and last cache lines with one that the kernel wrote.
        device.invalidate(start(tensor), padded_size(tensor));
        each_value(tensor, [&](Value &value, size_t at) { value = encode(float(values[at]), index, at); });
        device.flush(start(tensor), padded_size(tensor));
    }

private:
    // The kernel multiplies idle lanes by zero, so shared memory must hold only finite numbers.
    Value encode(float real, int index, size_t at) const {
        if (std::isnan(real)) real = 0;
{% if design.is_float %}
        return Value(unary::clip(real, -FLT_MAX, FLT_MAX));
{% else %}
        const Format &format = formats[index];
        const double steps = std::nearbyint(real / float(resolution(index, at)));
        return Value(unary::clip(steps + format.zero, format.low, format.high));
{% endif %}
    }

    // Where each of a tensor's values lies in the file's order.
    static std::vector<size_t> file_places(const Terminal &terminal) {
        std::vector<size_t> places = {0};
        for (int axis : terminal.order) {
            size_t stride = 1;
            for (size_t inner = axis + 1; inner < terminal.shape.size(); inner++) stride *= terminal.shape[inner];
            std::vector<size_t> longer;
            for (size_t place : places)
                for (size_t step = 0; step < terminal.shape[axis]; step++) longer.push_back(place + step * stride);
            places.swap(longer);
        }
        return places;
    }

    Value *start(const Tensor &tensor) { return device.memory() + tensor.address * LANES; }

    static size_t padded_size(const Tensor &tensor) {
        return (tensor.shape.channels + LANES - 1) / LANES * LANES * tensor.shape.pixels();
    }

    template <typename Visit>
    void each_value(const Tensor &tensor, Visit visit) {
        const size_t pixels = tensor.shape.pixels();
        for (int channel = 0; channel < tensor.shape.channels; channel++) {
            Value *lane = start(tensor) + channel / LANES * LANES * pixels + channel % LANES;
            for (size_t at = 0; at < pixels; at++) visit(lane[at * LANES], channel * pixels + at);
        }
    }
};

#endif
