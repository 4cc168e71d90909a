{% set planes = filter.inputs + filter.outputs %}
// The driver for an Alveo card, on XRT's native API (AMD UG1393). While a strip is filtered, the
// next goes to the card and the last comes back.
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_kernel.h>

#include <chrono>
#include <future>
#include <map>
#include <stdexcept>
#include <string>

#include "frame.h"
#include "heap.h"

#ifndef CARD_INDEX
#define CARD_INDEX 0
#endif
#ifndef TIMEOUT_S
#define TIMEOUT_S {{ "%.3f" % timeout_s }}
#endif

namespace {

// For each plane's memory, the buffer of each of its bands. They last as long as that memory, which
// a static frame frees after this file's statics have gone: so the map is never destroyed.
std::map<void*, std::vector<xrt::bo>>& buffers() {
    static auto& all = *new std::map<void*, std::vector<xrt::bo>>;
    return all;
}

class Card {
    xrt::device device{CARD_INDEX};
    std::vector<xrt::kernel> kernels;
    std::vector<xrt::run> runs;
{% for name in vectors.coefficients %}
    std::vector<xrt::bo> given_{{ name }};
{% endfor %}
    bool has_hung = false;

    // Each unit sees the plane in the bank that link.cfg connects it to. No pixel is copied here.
    template <typename Stored>
    xrt::bo& buffer(Plane<Stored>& plane, int argument, const Band& band) {
        void* memory = plane.words.data();
        if (!buffers().count(memory)) {
            std::vector<xrt::bo> wholes, bands;
            for (xrt::kernel& kernel : kernels)
                wholes.emplace_back(device, memory, sizeof(Stored) * plane.words.size(),
                                    kernel.group_id(argument));
            for (int strip = 0; strip < STRIPS; ++strip)
                for (int unit = 0; unit < COMPUTE_UNITS; ++unit)
                    bands.emplace_back(wholes[unit], sizeof(Stored) * plane.band_words(),
                                       sizeof(Stored) * plane.first_word(Band(strip, unit)));
            buffers()[memory] = bands;
        }
        return buffers().at(memory)[band.index];
    }

    void send(Frame& frame, const Band& band) {
{% for stage in filter.inputs %}
        buffer(frame.mem_{{ stage.name }}, {{ loop.index0 }}, band).sync(XCL_BO_SYNC_BO_TO_DEVICE);
{% endfor %}
    }

    void start(Frame& frame, const Band& band, xrt::run& run) {
{% for stage in planes %}
        run.set_arg({{ loop.index0 }}, buffer(frame.mem_{{ stage.name }}, {{ loop.index0 }}, band));
{% endfor %}
{% set scalars = planes | length + vectors.coefficients | length %}
        run.set_arg({{ scalars }}, band.first_row);
        run.set_arg({{ scalars + 1 }}, band.skipped_words);
        run.start();
    }

    void wait(xrt::run& run) {
        const ert_cmd_state state = run.wait(std::chrono::milliseconds(long(1000 * TIMEOUT_S)));
        if (state == ERT_CMD_STATE_COMPLETED) return;
        has_hung = true;
        throw std::runtime_error(state == ERT_CMD_STATE_TIMEOUT
                                     ? "The kernel timed out. Reset the card."
                                     : "The kernel failed, in XRT's state " + std::to_string(state));
    }

  public:
    Card() {
        const xrt::uuid loaded = device.load_xclbin("filter.xclbin");
        for (int unit = 0; unit < COMPUTE_UNITS; ++unit) {
            kernels.emplace_back(device, loaded, "filter:{filter_" + std::to_string(unit + 1) + "}");
            runs.emplace_back(kernels.back());
{% for name in vectors.coefficients %}
{% set argument = planes | length + loop.index0 %}
            given_{{ name }}.emplace_back(device, sizeof Frame::given_{{ name }}, kernels.back().group_id({{ argument }}));
            runs.back().set_arg({{ argument }}, given_{{ name }}.back());
{% endfor %}
        }
    }

    void run(Frame& frame) {
        if (has_hung) throw std::runtime_error("An earlier frame failed. Reset the card.");
{% for name in vectors.coefficients %}
        for (xrt::bo& given : given_{{ name }}) {
            given.write(frame.given_{{ name }});
            given.sync(XCL_BO_SYNC_BO_TO_DEVICE);
        }
{% endfor %}
        for (int step = 0; step < STRIPS + 2; ++step) {
            const int filtering = step >= 1 && step <= STRIPS ? COMPUTE_UNITS : 0;
            for (int unit = 0; unit < filtering; ++unit) start(frame, Band(step - 1, unit), runs[unit]);
            std::vector<xrt::bo> filled;
            for (int unit = 0; step >= 2 && unit < COMPUTE_UNITS; ++unit) {
{% for stage in filter.outputs %}
                filled.push_back(buffer(frame.mem_{{ stage.name }}, {{ filter.inputs | length + loop.index0 }}, Band(step - 2, unit)));
{% endfor %}
            }
            // A copy blocks, so it takes a second thread to use both directions of the link.
            const auto launch = step >= 2 && step < STRIPS ? std::launch::async : std::launch::deferred;
            std::future<void> fetched = std::async(launch, [&] {
                for (xrt::bo& band : filled) band.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
            });
            for (int unit = 0; step < STRIPS && unit < COMPUTE_UNITS; ++unit) send(frame, Band(step, unit));
            fetched.get();
            for (int unit = 0; unit < filtering; ++unit) wait(runs[unit]);
        }
    }
};

}  // namespace

void* allocate_shared(std::size_t bytes) { return allocate_pages(bytes); }

void free_shared(void* memory) {
    buffers().erase(memory);
    free_pages(memory);
}

void run_frame(Frame& frame) {
    static Card card;
    card.run(frame);
}
