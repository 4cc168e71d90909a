// Where the macros of pragmas.h go, shown on the loop nest of Algorithm 1 in Xu et al. (2022).
// It does one tile and overlaps nothing, so it is an example and not the simulated design.
#include <stdint.h>

#include "../pragmas.h"

{% set is_float = result.design.precision.bits == 32 %}
typedef {{ "float" if is_float else "int%d_t" % result.design.precision.bits }} data_t;
typedef {{ "float" if is_float else "int%d_t" % (4 * result.design.precision.bits) }} sum_t;

void conv_tile(const data_t *inputs, const data_t *weights, sum_t *outputs) {
    DSE_INTERFACE_MEMORY(inputs, gmem0)
    DSE_INTERFACE_MEMORY(weights, gmem1)
    DSE_INTERFACE_MEMORY(outputs, gmem2)
    DSE_INTERFACE_CONTROL(return)
    const int K = DSE_MAX_KERNEL, S = DSE_MAX_STRIDE, H = DSE_INPUT_ROWS, W = DSE_INPUT_COLUMNS;
    static data_t fm_in_buff[DSE_TN][H][W];
    static data_t wt_buff[DSE_TM][DSE_TN][K][K];
    static sum_t fm_out_buff[DSE_TM][DSE_TR][DSE_TC];
    DSE_PARTITION_INPUTS(fm_in_buff)
    DSE_PARTITION_WEIGHTS(wt_buff)
    DSE_PARTITION_OUTPUTS(fm_out_buff)

load_inputs:
    for (int i = 0; i < DSE_TN * H * W; i++) fm_in_buff[i / (H * W)][i / W % H][i % W] = inputs[i];
load_weights:
    for (int i = 0; i < DSE_TM * DSE_TN * K * K; i++)
        wt_buff[i / (DSE_TN * K * K)][i / (K * K) % DSE_TN][i / K % K][i % K] = weights[i];

kernel_rows:
    for (int kr = 0; kr < K; kr++)
    kernel_columns:
        for (int kc = 0; kc < K; kc++)
        rows:
            for (int r = 0; r < DSE_TR; r++)
            columns:
                for (int c = 0; c < DSE_TC; c++) {
                    DSE_PIPELINE
                output_channels:
                    for (int m = 0; m < DSE_TM; m++) {
                        DSE_UNROLL_TM
                        sum_t sum = kr || kc ? fm_out_buff[m][r][c] : 0;
                    input_channels:
                        for (int n = 0; n < DSE_TN; n++) {
                            DSE_UNROLL_TN
                            sum += fm_in_buff[n][r * S + kr][c * S + kc] * wt_buff[m][n][kr][kc];
                        }
                        fm_out_buff[m][r][c] = sum;
                    }
                }

store_outputs:
    for (int i = 0; i < DSE_TM * DSE_TR * DSE_TC; i++)
        outputs[i] = fm_out_buff[i / (DSE_TR * DSE_TC)][i / DSE_TC % DSE_TR][i % DSE_TC];
}
