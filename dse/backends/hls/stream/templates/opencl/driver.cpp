// Runs one frame: while a strip is filtered, the next goes to the card and the last comes back.
#include <map>

#include "device.h"
#include "frame.h"
#include "heap.h"

void* allocate_shared(std::size_t bytes) { return allocate_pages(bytes); }
void free_shared(void* memory) { free_pages(memory); }

// The memory bank that each unit's buffers were simulated in.
{% for stage in filter.inputs + filter.outputs %}
static const int bank_{{ stage.name }}[] = { {%- for unit in range(design.compute_units) %}{{ kernel.port(unit, stage) }}{{ ", " if not loop.last }}{% endfor -%} };
{% endfor %}

typedef std::vector<coefficient_t, Shared<coefficient_t> > Coefficients;

// One copy of the kernels. It has two buffers for each input and output, which strips take in turn.
class Unit {
    Device& device;
    const int unit;
    std::map<std::string, cl_command_queue> queues;
    std::map<std::string, cl_kernel> kernels;
{% for stage in filter.inputs + filter.outputs %}
    cl_mem mem_{{ stage.name }}[2] = {
{% for _ in range(2) %}
        device.buffer(sizeof(stored_{{ stage.name }}) * aligned({{ "KEPT_WORDS" if stage.sources else "ALIGNED_WORDS + BAND_WORDS" }}), bank_{{ stage.name }}[unit]),
{% endfor %}
    };
{% endfor %}
{% for name in vectors.coefficients %}
    cl_mem given_{{ name }} = device.buffer(sizeof Frame::given_{{ name }});
    Coefficients sent_{{ name }};
{% endfor %}
{% for name, writer, _ in filter.channels %}
    cl_mem ch_{{ name }} = channel(sizeof(word_{{ writer.name }}));
{% endfor %}

#ifdef CHANNELS_AS_BUFFERS
    cl_mem channel(std::size_t word_bytes) { return device.buffer(word_bytes * BAND_WORDS); }
    cl_command_queue queue_for(const std::string&) { return queue("kernels"); }
#else
    cl_mem channel(std::size_t) { return nullptr; }
    // Kernels that share channels must run at once, so each has a queue of its own.
    cl_command_queue queue_for(const std::string& kernel) { return queue(kernel); }
#endif

    cl_command_queue queue(const std::string& name) {
        return queues.count(name) ? queues[name] : queues[name] = device.queue();
    }

    // A real channel is no argument, and is null here.
    void start(const std::string& name, std::vector<int> numbers, std::vector<cl_mem> buffers) {
        if (!kernels.count(name)) kernels[name] = device.kernel(name + "_" + std::to_string(unit));
        cl_uint index = 0;
        const auto pass = [&](std::size_t bytes, const void* value) {
            require(clSetKernelArg(kernels[name], index++, bytes, value), "set a kernel's argument");
        };
        for (int number : numbers) pass(sizeof number, &number);
        for (cl_mem buffer : buffers)
            if (buffer) pass(sizeof buffer, &buffer);
        require(clEnqueueTask(queue_for(name), kernels[name], 0, nullptr, nullptr), "run a kernel");
    }

    // Intel's runtime uses DMA only from an address aligned to 64 bytes (Best Practices Guide,
    // "Allocating Aligned Memory"). So a copy starts this many words before its band.
    static int lead_words(const Band& band) {
        return std::size_t(band.first_row) * ROW_WORDS % ALIGNED_WORDS;
    }

    template <typename Stored>
    void send(cl_mem buffer, Plane<Stored>& plane, const Band& band) {
        const Stored* first = &plane.words[plane.first_word(band) - lead_words(band)];
        const std::size_t bytes = sizeof(Stored) * aligned(lead_words(band) + BAND_WORDS);
        require(clEnqueueWriteBuffer(queue("send"), buffer, CL_FALSE, 0, bytes, first, 0, nullptr,
                                     nullptr), "copy to the card");
    }

    template <typename Stored>
    void fetch(cl_mem buffer, Plane<Stored>& plane, const Band& band) {
        Stored* first = &plane.words[plane.first_word(band)];
        const std::size_t bytes = sizeof(Stored) * aligned(KEPT_WORDS);
        require(clEnqueueReadBuffer(queue("fetch"), buffer, CL_FALSE, 0, bytes, first, 0, nullptr,
                                    nullptr), "copy from the card");
    }

    template <std::size_t COUNT>
    void send_if_changed(cl_mem buffer, Coefficients& sent, const coefficient_t (&given)[COUNT]) {
        if (!sent.empty() && std::equal(sent.begin(), sent.end(), given)) return;
        sent.assign(given, given + COUNT);
        require(clEnqueueWriteBuffer(queue("send"), buffer, CL_FALSE, 0, sizeof given, sent.data(), 0,
                                     nullptr, nullptr), "copy to the card");
    }

  public:
    Unit(Device& device, int unit) : device(device), unit(unit) {}

    void send(Frame& frame, int strip) {
{% for name in vectors.coefficients %}
        if (strip == 0) send_if_changed(given_{{ name }}, sent_{{ name }}, frame.given_{{ name }});
{% endfor %}
{% for stage in filter.inputs %}
        send(mem_{{ stage.name }}[strip % 2], frame.mem_{{ stage.name }}, Band(strip, unit));
{% endfor %}
    }

    void filter(int strip) {
        const Band band(strip, unit);
{% for stage in filter.stages %}
{% set channels = "ch_" ~ filter.channels_of(stage) | join(", ch_", "name") %}
{% if stage.sources %}
        start("stage_{{ stage.name }}", {band.first_row}, { {{- "given_%s, " % stage.name if stage.recipe.coefficients else "" }}{{ channels -}} });
{% else %}
        start("load_{{ stage.name }}", {lead_words(band)}, {mem_{{ stage.name }}[strip % 2], {{ channels -}} });
{% endif %}
{% endfor %}
{% for stage in filter.outputs %}
        start("store_{{ stage.name }}", {band.skipped_words}, {mem_{{ stage.name }}[strip % 2], ch_{{ stage.name }}_to_memory});
{% endfor %}
    }

    void fetch(Frame& frame, int strip) {
{% for stage in filter.outputs %}
        fetch(mem_{{ stage.name }}[strip % 2], frame.mem_{{ stage.name }}, Band(strip, unit));
{% endfor %}
    }

    void flush() {
        for (auto& named : queues) require(clFlush(named.second), "start its work");
    }

    void finish() {
        for (auto& named : queues) require(clFinish(named.second), "finish its work");
    }
};

void run_frame(Frame& frame) {
    static Device device;
    static std::vector<Unit> units;
    while (units.size() < COMPUTE_UNITS) units.emplace_back(device, int(units.size()));
    for (int step = 0; step < STRIPS + 2; ++step) {
        for (Unit& unit : units) {
            if (step < STRIPS) unit.send(frame, step);
            if (step >= 2) unit.fetch(frame, step - 2);
            if (step >= 1 && step <= STRIPS) unit.filter(step - 1);
            unit.flush();
        }
        for (Unit& unit : units) unit.finish();
    }
}
