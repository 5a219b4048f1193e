// Gives the positive elements and adds their number to a count, and makes the others 0 in place.
#include "kernel_operator.h"

extern "C" __global__ __aicore__ void positives(__gm__ int32_t* x, __gm__ int32_t* xOut, __gm__ int32_t* kept,
                                                __gm__ int32_t* count, __gm__ uint64_t* shapes, GM_ADDR workspace,
                                                __gm__ int64_t* length) {
    uint64_t found = 0;
    for (int64_t at = 0; at < *length; ++at) {
        x[at] > 0 ? kept[found++] = x[at] : xOut[at] = 0;
    }
    *count += found;
    shapes[0] = 1;
    shapes[1] = found;
}
