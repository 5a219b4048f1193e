"""The API's enumerations."""

from enum import Enum, IntEnum


class TPosition(IntEnum):
    """Where a tensor lives. The UB holds VECIN (inputs), VECOUT (outputs) and VECCALC (intermediates)."""

    GM = 0
    A1 = 1
    A2 = 2
    B1 = 3
    B2 = 4
    C1 = 5
    C2 = 6
    CO1 = 7
    CO2 = 8
    VECIN = 9
    VECOUT = 10
    VECCALC = 11
    MAX = 12


class Hardware(IntEnum):
    """A physical memory. Only GM and the UB are emulated."""

    GM = 0
    UB = 1
    L1 = 2
    L0A = 3
    L0B = 4
    L0C = 5
    BIAS = 6
    FIXBUF = 7
    MAX = 8


class PipeID(IntEnum):
    """A pipe of a core: S is scalar, V vector, MTE2 copies from GM to the UB, and MTE3 back."""

    PIPE_S = 0
    PIPE_V = 1
    PIPE_M = 2
    PIPE_MTE1 = 3
    PIPE_MTE2 = 4
    PIPE_MTE3 = 5
    PIPE_ALL = 6
    PIPE_MTE4 = 7
    PIPE_MTE5 = 8
    PIPE_V2 = 9
    PIPE_FIX = 10


class HardEvent(IntEnum):
    """A_B is a flag that pipe A sets and pipe B waits for."""

    MTE2_MTE1 = 0
    MTE1_MTE2 = 1
    MTE1_M = 2
    M_MTE1 = 3
    MTE2_V = 4
    V_MTE2 = 5
    MTE3_V = 6
    V_MTE3 = 7
    M_V = 8
    V_M = 9
    V_V = 10
    MTE3_MTE1 = 11
    MTE1_MTE3 = 12
    MTE1_V = 13
    MTE2_M = 14
    M_MTE2 = 15
    V_MTE1 = 16
    M_FIX = 17
    FIX_M = 18
    MTE3_MTE2 = 19
    MTE2_MTE3 = 20
    S_V = 21
    V_S = 22
    S_MTE2 = 23
    MTE2_S = 24
    S_MTE3 = 25
    MTE3_S = 26
    MTE2_FIX = 27
    FIX_MTE2 = 28
    FIX_S = 29
    M_S = 30
    FIX_MTE3 = 31
    MTE1_FIX = 32
    FIX_MTE1 = 33
    FIX_FIX = 34


class MemDsbT(IntEnum):
    """The accesses that `data_sync_barrier` waits for: all, those of GM (DDR), or those of the UB."""

    ALL = 0
    DDR = 1
    UB = 2
    SEQ = 3


class MaskMode(IntEnum):
    """What a mask means: the lanes of each repeat (NORMAL), or the number of elements in all (COUNTER)."""

    NORMAL = 0
    COUNTER = 1


class CMPMODE(IntEnum):
    """The test of `compare` and `compare_scalar`."""

    LT = 0
    GT = 1
    EQ = 2
    LE = 3
    GE = 4
    NE = 5


class SelMode(IntEnum):
    """How `select` reads its bits: the same for each repeat (CMPMASK_SPR), or new ones with a scalar or tensor src1."""

    VSEL_CMPMASK_SPR = 0
    VSEL_TENSOR_SCALAR_MODE = 1
    VSEL_TENSOR_TENSOR_MODE = 2


class RoundMode(IntEnum):
    """How `cast` rounds: RINT to nearest with ties to even, ROUND with ties away from zero, TRUNC towards zero."""

    CAST_NONE = 0
    CAST_RINT = 1
    CAST_FLOOR = 2
    CAST_CEIL = 3
    CAST_ROUND = 4
    CAST_TRUNC = 5
    CAST_ODD = 6


class ReduceOrder(IntEnum):
    """What `whole_reduce_max` and `whole_reduce_min` store for each repeat, and in which order."""

    ORDER_VALUE_INDEX = 0
    ORDER_INDEX_VALUE = 1
    ORDER_ONLY_VALUE = 2
    ORDER_ONLY_INDEX = 3


class GatherMaskMode(IntEnum):
    """`gather_mask` has one mode."""

    DEFAULT = 0


class DataFormat(IntEnum):
    """A tensor's layout. ND is row by row; NZ is strips of columns, each row by row."""

    ND = 0
    NZ = 1
    NCHW = 2
    NC1HWC0 = 3
    NHWC = 4
    NCDHW = 5
    NDC1HWC0 = 6
    FRACTAL_Z_3D = 7


class TransposeType(IntEnum):
    """The change of layout that `transpose` makes."""

    TRANSPOSE_TYPE_NONE = 0
    TRANSPOSE_NZ2ND_0213 = 1
    TRANSPOSE_NZ2NZ_0213 = 2
    TRANSPOSE_NZ2NZ_012_WITH_N = 3
    TRANSPOSE_NZ2ND_012_WITH_N = 4
    TRANSPOSE_NZ2ND_012_WITHOUT_N = 5
    TRANSPOSE_NZ2NZ_012_WITHOUT_N = 6
    TRANSPOSE_ND2ND_ONLY = 7
    TRANSPOSE_ND_UB_GM = 8
    TRANSPOSE_GRAD_ND_UB_GM = 9
    TRANSPOSE_ND2ND_B16 = 10
    TRANSPOSE_NCHW2NHWC = 11
    TRANSPOSE_NHWC2NCHW = 12


class BlockMode(IntEnum):
    """The unit of an enhanced copy. Only the cube core tells them apart."""

    BLOCK_MODE_NORMAL = 0
    BLOCK_MODE_MATRIX = 1
    BLOCK_MODE_VECTOR = 2
    BLOCK_MODE_SMALL_CHANNEL = 3
    BLOCK_MODE_DEPTHWISE = 4


class DeqScale(IntEnum):
    """The dequantisation of an enhanced copy, which only the cube core does."""

    DEQ_NONE = 0
    DEQ = 1
    VDEQ = 2
    DEQ8 = 3
    VDEQ8 = 4
    DEQ16 = 5
    VDEQ16 = 6


class pad_t(IntEnum):
    """The padding of an enhanced copy, which only the cube core does."""

    PAD_NONE = 0
    PAD_MODE1 = 1
    PAD_MODE2 = 2
    PAD_MODE3 = 3
    PAD_MODE4 = 4
    PAD_MODE5 = 5
    PAD_MODE6 = 6
    PAD_MODE7 = 7
    PAD_MODE8 = 8


class CacheLine(IntEnum):
    """How much `data_cache_clean_and_invalid` writes back: one 64-byte line, or all."""

    SINGLE_CACHE_LINE = 0
    ENTIRE_DATA_CACHE = 1


class CacheMode(IntEnum):
    """How a GlobalTensor's copies use L2. With CACHE_MODE_DISABLE they bypass it."""

    CACHE_MODE_NORMAL = 0
    CACHE_MODE_DISABLE = 1
    CACHE_MODE_LAST = 2
    CACHE_MODE_PERSISTENT = 4


class CacheRwMode(IntEnum):
    """The accesses that a CacheMode applies to."""

    READ = 1
    WRITE = 2
    RW = 3


class DcciDst(IntEnum):
    """The memory whose lines `data_cache_clean_and_invalid` writes back. CACHELINE_OUT is GM."""

    CACHELINE_ALL = 0
    CACHELINE_UB = 1
    CACHELINE_OUT = 2
    CACHELINE_ATOMIC = 3


class AtomicDtype(IntEnum):
    """The element type of the scalar unit's atomic stores."""

    ATOMIC_NONE = 0
    ATOMIC_F32 = 1
    ATOMIC_F16 = 2
    ATOMIC_S16 = 3
    ATOMIC_S32 = 4
    ATOMIC_S8 = 5
    ATOMIC_BF16 = 6


class AtomicOp(IntEnum):
    """The operation of the scalar unit's atomic stores."""

    ATOMIC_SUM = 0


class KernelType(Enum):
    """The cores that a launch starts: AIV is vector, AIC cube. MIX_AIC_1_2 has two vector cores in each block."""

    AIV_ONLY = 0
    AIC_ONLY = 1
    MIX_AIV_HARD_SYNC = 2
    MIX_AIC_HARD_SYNC = 3
    MIX_AIV_1_0 = 4
    MIX_AIC_1_0 = 5
    MIX_AIC_1_1 = 6
    MIX_AIC_1_2 = 7
