// The frames in flight. A batch goes from part to part, on any free core or on the host.
//
// There is one thread. It looks at the cores between any two of the host's layers. It serves
// the oldest batch that it can, but first those that still have a run ahead of them, so that the
// cores have work. dse predicts the throughput for just this order.
#ifndef DSE_QUEUE_H
#define DSE_QUEUE_H

#include <list>
#include <optional>

#include "network.h"

class Queue : public Network {
public:
    // Of the frame that was collected last. The cores count for a whole batch, so it has its share
    // of their saturations, and the whole of their time.
    Counters counters;

    using Network::Network;

    // The caller may free the memory next, so no core may go on writing to it.
    ~Queue() {
        for (Batch &batch : batches)
            while (batch.core) poll(batch);
    }

    size_t pending() const {
        size_t frames = 0;
        for (const Batch &batch : batches) frames += batch.submitted - batch.collected;
        return frames;
    }

    size_t room() const {
        return (DSE_BATCHES - batches.size()) * DSE_BATCH + (is_filling() ? DSE_BATCH - batches.back().submitted : 0);
    }

    // Makes the next frame the one whose inputs are set.
    void open_frame() {
        require(room(), DSE_MISUSE, "no more frames may be in flight. Collect one first.");
        for (const Core &core : cores)
            if (core.is_late) core.require_idle();
        has_outputs = false;
        select(is_filling() ? batches.back().first_frame + batches.back().submitted : free_frame());
    }

    // On the known inputs, `is_checked` makes the host's layers round as the golden model's did.
    void submit(bool is_checked = false) {
        open_frame();
        take_inputs();
        if (!is_filling()) batches.push_back({free_frame(), is_checked});
        if (++batches.back().submitted == DSE_BATCH) close(batches.back());
        serve_cores();
    }

    // Waits for the oldest frame, and selects it. A failure is that of every frame of its batch.
    void collect() {
        require(!batches.empty(), DSE_MISUSE, "no frame is in flight. Submit one first.");
        has_outputs = false;
        forget_inputs();
        Batch &oldest = batches.front();
        if (!oldest.is_closed) close(oldest);
        for (serve_cores(); !oldest.is_done(); serve_cores()) serve_host();
        const std::optional<Failure> failure = oldest.failure;
        select(oldest.first_frame + oldest.collected);
        counters = oldest.counters;
        counters.saturations = (counters.saturations + DSE_BATCH - 1) / DSE_BATCH + frame().saturations;
        if (++oldest.collected == oldest.submitted) batches.pop_front();
        if (failure) throw *failure;
        has_outputs = true;
    }

    void require_outputs() const {
        require(has_outputs, DSE_MISUSE, "take outputs after a run that finished, and before setting an input.");
    }

private:
    struct Batch {
        size_t first_frame;
        bool is_checked, is_closed = false;
        size_t submitted = 0, collected = 0, parts_done = 0;
        Core *core = nullptr;
        Counters counters = {};
        std::optional<Failure> failure = {};

        bool is_done() const { return failure || parts_done == FRAME_PARTS; }
        bool waits_for(bool host) const { return is_closed && !is_done() && !core && bool(PARTS[parts_done].on_host) == host; }
        bool has_run_ahead() const {
            return std::any_of(PARTS.begin() + parts_done, PARTS.end(), [](const Part &part) { return !part.on_host; });
        }
    };

    std::list<Batch> batches;
    bool has_outputs = false;

    bool is_filling() const { return !batches.empty() && !batches.back().is_closed; }

    size_t free_frame() const {
        for (size_t first = 0;; first += DSE_BATCH)
            if (std::none_of(batches.begin(), batches.end(), [&](const Batch &x) { return x.first_frame == first; })) return first;
    }

    template <typename Action>
    static void attempt(Batch &batch, Action action) {
        if (const auto failure = failure_of(action)) batch.failure = failure, batch.core = nullptr;
    }

    // A core runs a whole batch, and would clip what old frames left. So the last frame fills it up.
    void fill_up(const Batch &batch, int tensor) {
        for (size_t spare = batch.submitted; spare < DSE_BATCH; spare++)
            copy_tensor(tensor, batch.first_frame + batch.submitted - 1, batch.first_frame + spare);
    }

    void close(Batch &batch) {
        batch.is_closed = true;
        attempt(batch, [&] {
            for (const Terminal &input : INPUTS) fill_up(batch, input.tensor);
        });
    }

    void poll(Batch &batch) {
        attempt(batch, [&] {
            if (batch.core->has_finished(limits.timeout_s, batch.counters)) batch.core = nullptr, batch.parts_done++;
        });
    }

    void serve_cores() {
        for (Batch &batch : batches)
            if (batch.core) poll(batch);
        for (Core &core : cores) {
            if (std::any_of(batches.begin(), batches.end(), [&](const Batch &x) { return x.core == &core; })) continue;
            const auto next = std::find_if(batches.begin(), batches.end(), [](const Batch &x) { return x.waits_for(false); });
            if (next == batches.end()) return;
            attempt(*next, [&] { start(*(next->core = &core), next->parts_done, next->first_frame / DSE_BATCH); });
        }
    }

    void serve_host() {
        auto next = std::find_if(batches.begin(), batches.end(), [](const Batch &x) { return x.waits_for(true) && x.has_run_ahead(); });
        if (next == batches.end()) next = std::find_if(batches.begin(), batches.end(), [](const Batch &x) { return x.waits_for(true); });
        if (next == batches.end()) return;
        attempt(*next, [&] {
            for (size_t at = 0; at < next->submitted; at++) {
                select(next->first_frame + at);
                run_on_host(next->parts_done, next->is_checked);
            }
            fill_up(*next, PARTS[next->parts_done].target);
            next->parts_done++;
        });
    }
};

#endif
