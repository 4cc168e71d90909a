// Runs one frame through the kernel. Checks each step's values against NumPy's, and its loop
// trips, bursts and words against those of the schedule that dse simulated.
#include <cstdio>
#include <memory>

#include "../kernel/accelerator.h"
#include "probe.h"
#include "runtime.h"

probe::Counts probe::counts;
int64_t probe::now, probe::safe_from[ACCUMULATOR_DEPTH];

// Floats may differ by this share of the layer's greatest value, since sums go in another order.
const double FLOAT_TOLERANCE = 1e-4;

class Simulation : public Device {
    static_assert(sizeof(Word) == LANES * sizeof(Value), "a word is its lanes and nothing else");
    std::vector<char> bytes = std::vector<char>(MEMORY_WORDS * sizeof(Word) + 128);

public:
    Value *memory() override {
        return reinterpret_cast<Value *>(bytes.data() + -uintptr_t(bytes.data()) % 128);
    }

    void call(const Job &job, const Scaling &scaling) override {
        Word *words = reinterpret_cast<Word *>(memory());
        probe::now += ACCUMULATOR_DISTANCE;
        accelerator({{ "words, " * ports | length }}job, scaling);
    }
};

// The kernel's fixed point must match bit for bit. The host rounds floats, so may be a bit off.
static bool values_match(Network &network, const NetworkStep &step, int target,
                         const std::vector<float> &wanted) {
    const Line found = network.read(target).values;
    double peak = 0;
    for (float value : wanted)
        if (std::isfinite(value)) peak = std::max<double>(peak, std::fabs(value));
    size_t wrong = 0;
    for (size_t at = 0; at < found.size(); at++) {
        const double bit = network.resolution(target, at);
        const double tolerance = bit == 0 ? FLOAT_TOLERANCE * peak : step.on_host ? 1.5 * bit : bit / 2;
        const bool is_same = found[at] == wanted.at(at) || (std::isnan(found[at]) && std::isnan(wanted[at]));
        if (is_same || std::fabs(found[at] - wanted[at]) <= tolerance || wrong++) continue;
        printf("  value %zu is %.9g, but should be %.9g\n", at, found[at], wanted[at]);
    }
    if (wrong) printf("  %zu of %zu values are wrong\n", wrong, found.size());
    return !wrong;
}

static bool same_count(const std::string &what, long long found, long long wanted) {
    if (found != wanted) printf("  %s: %lld, but the schedule has %lld\n", what.c_str(), found, wanted);
    return found == wanted;
}

static bool counts_match(const probe::Counts &found, const probe::Counts &wanted) {
    const char *movers[] = {"input", "weight", "operand", "output"};
    bool matches = same_count("compute trips", found.compute_trips, wanted.compute_trips);
    matches &= same_count("store trips", found.requantize_trips, wanted.requantize_trips);
    matches &= same_count("accumulators updated too early", found.early_updates, wanted.early_updates);
    for (int mover = 0; mover < probe::MOVERS; mover++) {
        for (int port = 0; port < probe::PORTS; port++) {
            const std::string name = "port " + std::to_string(port) + " " + movers[mover];
            matches &= same_count(name + " bursts", found.bursts[mover][port], wanted.bursts[mover][port]);
            matches &= same_count(name + " words", found.words[mover][port], wanted.words[mover][port]);
        }
    }
    return matches;
}

static long long total(const int64_t (&counts)[probe::MOVERS][probe::PORTS]) {
    long long sum = 0;
    for (const auto &mover : counts) sum = std::accumulate(mover, mover + probe::PORTS, sum);
    return sum;
}

static int check(const std::string &folder) {
    Simulation device;
    Network network(device, folder + "/test-weights.bin", true);
    Records expected(folder + "/expected.bin");
    for (size_t input = 0; input < INPUTS.size(); input++) network.set_input(input, expected.next<float>());
#ifdef DSE_PLAIN_TYPES
    puts("Types: plain C++. Set HLS_INCLUDE, or install hls4ml, to run with ap_int and hls::stream.");
#endif
    printf("%-6s %-6s %12s %9s %11s  %s\n", "", "where", "trips", "bursts", "words", "layer");
    size_t failures = 0;
    for (size_t index = 0; index < STEPS.size(); index++) {
        const NetworkStep &step = STEPS[index];
        const probe::Counts &counts = probe::counts = probe::Counts();
        network.run_step(index);
        bool matches = true;
        for (int target : step.targets) {
            const std::vector<float> wanted = expected.next<float>();
            matches &= values_match(network, step, target, wanted);
            // Later steps start from the reference's values, so a difference stays where it arose.
            network.write(target, wanted);
        }
        if (step.jobs) matches &= counts_match(counts, expected.next<probe::Counts>().at(0));
        std::string name = step.name;
        std::replace_if(name.begin(), name.end(), [](unsigned char c) { return c < ' '; }, '?');
        printf("%-6s %-6s %12lld %9lld %11lld  %s\n", matches ? "ok" : "FAILED",
               step.jobs ? "kernel" : "host", (long long)counts.compute_trips, total(counts.bursts),
               total(counts.words), name.c_str());
        failures += !matches;
    }
    for (size_t index = 0; index < OUTPUTS.size(); index++) {
        const std::vector<float> found = network.output(index), wanted = expected.next<float>();
        const auto is_same = [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); };
        if (std::equal(found.begin(), found.end(), wanted.begin(), wanted.end(), is_same)) continue;
        printf("FAILED output %zu is not in the model file's order\n", index);
        failures++;
    }
    if (failures)
        printf("FAIL: %zu of %zu steps differ.\n", failures, STEPS.size());
    else
        printf("PASS: all %zu steps match. The kernel is %s, and its counts equal the schedule's.\n",
               STEPS.size(), "{{ "within 1e-4 of each layer's peak" if design.is_float else "bit-exact" }}");
    return failures != 0;
}

int main(int argc, char **argv) {
    try {
        return check(argc > 1 ? argv[1] : "build");
    } catch (const std::exception &error) {
        fprintf(stderr, "%s\n", error.what());
        return 2;
    }
}
