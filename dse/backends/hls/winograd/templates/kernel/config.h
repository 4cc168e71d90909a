{% extends "dse.backends.hls.tiled:kernel/config.h" %}
{% block operands %}

// {{ design.form }}: a tile of TILE x TILE outputs takes at most POSITIONS x POSITIONS products.
const int TILE = {{ design.tile }};
const int PART_TAPS = {{ design.kernel }};
const int POSITIONS = TILE + PART_TAPS - 1;
// The first columns of each port have wide multipliers and output transforms.
const int WIDE_PORT_COLUMNS = {{ design.winograd_banks * design.lanes }};
const int WIDE_COLUMNS = OUTPUT_PORTS * WIDE_PORT_COLUMNS;
// Of the wide multipliers, those that are built from LUTs because the chip has too few DSPs.
const int SOFT_MULTIPLIERS = {{ soft_multipliers | int }};
// Buffer entries that one transformed weight takes.
const int WEIGHT_WORDS = {{ design.words_per_weight }};
// Of a transformed input, and of a value in the output transform.
const int OPERAND_BITS = {{ buffers.input_tiles.bits }};
const int PRODUCT_BITS = {{ buffers.output_tiles.bits | int }};
const int TILE_DEPTH = {{ buffers.input_tiles.depth }};

// What the array takes and gives. Synthesis keeps only the bits above.
typedef int64_t Operand;
typedef int64_t Product;
{% endblock %}
