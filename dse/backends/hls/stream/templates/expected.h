// The test image, and a checksum of each row that NumPy computed from it.
#ifndef DSE_EXPECTED_H
#define DSE_EXPECTED_H

const int TILE_ROWS = {{ vectors.tile | length }}, TILE_COLUMNS = {{ vectors.tile[0] | length }};
const unsigned short TILE[TILE_ROWS][TILE_COLUMNS] = {
{% for row in vectors.tile %}
    { {{- row | join(", ") | wordwrap(92) | indent(5) -}} },
{% endfor %}
};

// The results repeat as the tile does. This many rows of repeats are not listed.
const int CUT_ROWS = {{ vectors.cut_rows }};
const unsigned long long CHECKSUM_FACTOR = {{ vectors.checksum_factor }}u;
{% for name, checksums in vectors.checksums.items() %}
const unsigned long long expected_{{ name }}[] = {
    {{ checksums | join("u, ") | wordwrap(92) | indent(4) }}u};
{% endfor %}

#endif
