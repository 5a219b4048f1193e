// The sum of each tensor of a list, times a weight that the host has read, and the sum of those by way of the
// workspace.
#include "kernel_operator.h"

using namespace AscendC;

extern "C" __global__ __aicore__ void totals(GM_ADDR xs, GM_ADDR weight, GM_ADDR each, GM_ADDR all, GM_ADDR workspace,
                                             GM_ADDR tiling) {
    GET_TILING_DATA(data, tiling);
    auto* sum = (__gm__ int32_t*)GetUserWorkspace(workspace);
    if (TILING_KEY_IS(1)) {
        *sum = 0;
    } else if (!TILING_KEY_IS(2)) {
        return;
    }
    ListTensorDesc list(xs);
    for (uint32_t index = 0; index < list.GetSize(); ++index) {
        int32_t total = 0;
        for (int32_t at = 0; at < data.lengths[index]; ++at) {
            total += list.GetDataPtr<int32_t>(index)[at] * data.inner.weight;
        }
        ((__gm__ int32_t*)each)[index] = total;
        *sum += total;  // reads the workspace
    }
    *(__gm__ DTYPE_ALL*)all = *sum;
}
