// The sizes of the design. The pragmas repeat some as literals: emit again to change them.
#ifndef DSE_CONFIG_H
#define DSE_CONFIG_H

#include <stdint.h>

// A map lies in memory as planes of LANES interleaved channels, one pixel to a word.
const int BITS = {{ design.precision.bits }};
const int LANES = {{ design.lanes }};

// The array takes TN input channels, its rows, to TM output channels, its columns.
const int TN = {{ design.tn }};
const int TM = {{ design.tm }};

// A bank holds the channels of one word, and each memory port owns an equal share of the banks.
const int INPUT_PORTS = {{ design.input_ports }};
const int OUTPUT_PORTS = {{ design.output_ports }};
const int PORT_ROWS = TN / INPUT_PORTS;
const int PORT_COLUMNS = TM / OUTPUT_PORTS;
const int INPUT_BANKS = PORT_ROWS / LANES;

// Channels that stay apart go from a row to the column of the same port and place.
const int PAIRED_PORTS = INPUT_PORTS < OUTPUT_PORTS ? INPUT_PORTS : OUTPUT_PORTS;
const int PAIRED_COLUMNS = PORT_ROWS < PORT_COLUMNS ? PORT_ROWS : PORT_COLUMNS;

// Of the input and weight buffers, which successive steps fill in turn.
const int LOADED_COPIES = {{ design.loaded_copies }};
const int INPUT_DEPTH = {{ buffers.inputs.depth }};
const int WEIGHT_DEPTH = {{ buffers.weights.depth }};
const int CONSTANT_DEPTH = {{ buffers.constants.depth }};
const int CONSTANT_WORDS = {{ constant_words | sum }};
const int ACCUMULATOR_DEPTH = {{ buffers.accumulators.depth }};
// No layer of this network can overflow an accumulator this wide.
const int ACCUMULATOR_BITS = {{ buffers.accumulators.bits }};
// The fewest trips between two updates of one accumulator.
const int ACCUMULATOR_DISTANCE = {{ accumulator_distance }};
{% if slides %}
const int LINE_WORDS = {{ buffers.lines.depth }};
{% endif %}
{% if gates %}
const int GATE_DEPTH = {{ buffers.gates.depth }};
{% endif %}
{% if table_stages %}
const int TABLES = {{ table_stages | length }};
const int TABLE_POINTS = {{ buffers.tables.depth }};
{% endif %}

{% if design.is_float %}
typedef float Value;
typedef float Wide;
{% else %}
typedef int{{ design.precision.bits }}_t Value;
// A product, or a value on its way through the store.
typedef int32_t Wide;
// The requantiser shifts an accumulator into SHIFTED_BITS, which keep GUARD_BITS below the
// output's least bit, and multiplies it by a fraction of MULTIPLIER_BITS.
const int SHIFTED_BITS = {{ widths.shifted }};
const int GUARD_BITS = {{ widths.guard }};
const int MULTIPLIER_BITS = {{ widths.multiplier }};
// Of the value to which a residual is added, and of the sum.
const int ADDEND_BITS = {{ widths.addend }};
const int SUM_BITS = {{ sum_bits }};
{% endif %}
// An input less its zero point.
typedef Wide Pixel;
{% block operands %}
// What the array takes and gives.
typedef Pixel Operand;
typedef Wide Product;
{% endblock %}

#endif
