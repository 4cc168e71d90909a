// Runs the network on a device: the C simulation's, or your board's.
#ifndef DSE_RUNTIME_H
#define DSE_RUNTIME_H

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
        if (next<int64_t>() != std::vector<int64_t>{1, FINGERPRINT})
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

// For each frame: set every input, run, and read the tensors of OUTPUTS.
class Network {
    Device &device;
    std::vector<float> floats;
    double input_limit;
    std::vector<int32_t> fraction_bits;
    std::vector<Scaling> scalings;
    std::vector<Arrays> constants;

public:
    Network(Device &device, const std::string &weights_path)
        : device(device), floats(HOST_FLOATS), constants(STEPS.size()) {
        Records records(weights_path);
        input_limit = records.next<double>().at(0);
        fraction_bits = records.next<int32_t>();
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

    // Formats that were chosen from noise would turn a larger frame into nonsense, so refuse it.
    void set_input(size_t number, const std::vector<float> &frame) {
        if (std::any_of(frame.begin(), frame.end(), [&](float x) { return std::fabs(x) > input_limit; }))
            throw std::range_error("the frame is beyond the range that was guessed for it. "
                                   "Put real frames in samples.npz, and run make weights.");
        write(INPUTS.at(number), frame);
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

    // The real value of a tensor's least bit; 0 if it holds floats.
    double resolution(int index) const {
        return BITS == 32 || TENSORS[index].on_host ? 0 : std::ldexp(1, -fraction_bits[index]);
    }

    // Both take real values, in the order channel, row, column.
    Array read(int index) {
        const Tensor &tensor = TENSORS[index];
        Array array = {tensor.shape, Line(tensor.shape.size())};
        if (tensor.on_host) {
            std::copy_n(&floats[tensor.address], array.values.size(), array.values.begin());
            return array;
        }
        const double unit = std::ldexp(1, -fraction_bits[index]);
        device.invalidate(start(tensor), padded_size(tensor));
        each_value(tensor, [&](Value &value, size_t at) { array.values[at] = value * unit; });
        return array;
    }

    template <typename Real>
    void write(int index, const std::vector<Real> &values) {
        const Tensor &tensor = TENSORS[index];
        if (values.size() != tensor.shape.size())
            throw std::invalid_argument(std::string(tensor.name) + ": wrong number of values");
        const auto limited = [&](size_t at) {
            return std::isnan(values[at]) ? 0 : unary::clip(values[at], tensor.low, tensor.high);
        };
        if (tensor.on_host) {
            for (size_t at = 0; at < values.size(); at++) floats[tensor.address + at] = limited(at);
            return;
        }
        const double scale = std::ldexp(1, fraction_bits[index]);
        // A tensor may share its first and last cache lines with one that the kernel wrote.
        device.invalidate(start(tensor), padded_size(tensor));
        each_value(tensor, [&](Value &value, size_t at) { value = encode(limited(at) * scale); });
        device.flush(start(tensor), padded_size(tensor));
    }

private:
    static Value encode(double x) {
{% if design.is_float %}
        return Value(x);
{% else %}
        return Value(unary::clip(std::floor(x + 0.5), -(1 << (BITS - 1)), (1 << (BITS - 1)) - 1));
{% endif %}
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
