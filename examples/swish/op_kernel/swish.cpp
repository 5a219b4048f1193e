// y = x / (1 + exp(-beta * x)), tile by tile. The 16-bit types are computed in float.
#include "kernel_operator.h"

using namespace AscendC;

template <class T>
class SwishKernel {
public:
    __aicore__ inline SwishKernel(GM_ADDR x, GM_ADDR y, const SwishTilingData& tiling) : tiling_(tiling) {
        xGm_.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(x));
        yGm_.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(y));
        pipe_.InitBuffer(inQueue_, tiling.buffers, tiling.tile * sizeof(T));
        pipe_.InitBuffer(outQueue_, tiling.buffers, tiling.tile * sizeof(T));
        if constexpr (kIsNarrow) {
            pipe_.InitBuffer(wide_, tiling.tile * sizeof(float));
            pipe_.InitBuffer(result_, tiling.tile * sizeof(float));
        }
    }

    __aicore__ inline void Process() {
        const uint64_t start = GetBlockIdx() * tiling_.perCore;
        const uint64_t stop = start + tiling_.perCore < tiling_.length ? start + tiling_.perCore : tiling_.length;
        for (uint64_t offset = start; offset < stop; offset += tiling_.tile) {
            const uint32_t count = stop - offset < tiling_.tile ? stop - offset : tiling_.tile;
            const DataCopyExtParams span{1, static_cast<uint32_t>(count * sizeof(T)), 0, 0, 0};

            LocalTensor<T> x = inQueue_.AllocTensor<T>();
            DataCopyPad(x, xGm_[offset], span, DataCopyPadExtParams<T>{false, 0, 0, 0});
            inQueue_.EnQue(x);

            x = inQueue_.DeQue<T>();
            LocalTensor<T> y = outQueue_.AllocTensor<T>();
            Compute(y, x, count);
            outQueue_.EnQue(y);
            inQueue_.FreeTensor(x);

            y = outQueue_.DeQue<T>();
            DataCopyPad(yGm_[offset], y, span);
            outQueue_.FreeTensor(y);
        }
    }

private:
    static constexpr bool kIsNarrow = sizeof(T) == 2;

    __aicore__ inline void Compute(const LocalTensor<T>& y, const LocalTensor<T>& x, uint32_t count) {
        if constexpr (kIsNarrow) {
            const LocalTensor<float> wide = wide_.Get<float>(), result = result_.Get<float>();
            Cast(wide, x, RoundMode::CAST_NONE, count);
            ComputeInFloat(result, wide, count);
            Cast(y, result, RoundMode::CAST_RINT, count);
        } else {
            ComputeInFloat(y, x, count);
        }
    }

    __aicore__ inline void ComputeInFloat(const LocalTensor<float>& y, const LocalTensor<float>& x, uint32_t count) {
        Muls(y, x, -tiling_.beta, count);
        Exp(y, y, count);
        Adds(y, y, 1.0f, count);
        Div(y, x, y, count);
    }

    const SwishTilingData& tiling_;
    TPipe pipe_;
    TQue<TPosition::VECIN, 1> inQueue_;
    TQue<TPosition::VECOUT, 1> outQueue_;
    TBuf<TPosition::VECCALC> wide_, result_;
    GlobalTensor<T> xGm_, yGm_;
};

extern "C" __global__ __aicore__ void swish(GM_ADDR x, GM_ADDR y, [[maybe_unused]] GM_ADDR workspace, GM_ADDR tiling) {
    GET_TILING_DATA(data, tiling);
    SwishKernel<DTYPE_X>(x, y, data).Process();
}
