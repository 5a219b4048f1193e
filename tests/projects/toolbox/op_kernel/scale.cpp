// y = factor * x + SHIFT + bias, in whole blocks, so the last may reach into the slack.
#include "kernel_operator.h"
#include "scale_tiling.h"

using namespace AscendC;

template <class T, int SHIFT, bool HAS_BIAS>
__global__ __aicore__ void scale(GM_ADDR x, GM_ADDR bias, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling) {
    REGISTER_TILING_DEFAULT(ScaleTiling);
    GET_TILING_DATA(data, tiling);
    const uint32_t count = (data.length * sizeof(T) + 31) / 32 * 32 / sizeof(T);
    GlobalTensor<T> xGm, biasGm, yGm;
    xGm.SetGlobalBuffer((__gm__ T*)x);
    yGm.SetGlobalBuffer((__gm__ T*)y);
    LocalTensor<T> local(TPosition::VECCALC, 0, count);
    DataCopy(local, xGm, count);
    PipeBarrier<PIPE_ALL>();
    Muls(local, local, T(data.factor), count);
    Adds(local, local, T(SHIFT), count);  // needs auto sync
    if constexpr (HAS_BIAS) {
        biasGm.SetGlobalBuffer((__gm__ T*)bias);
        Adds(local, local, biasGm.GetValue(0), count);
    }
    PipeBarrier<PIPE_ALL>();
    DataCopy(yGm, local, count);  // stores
}
