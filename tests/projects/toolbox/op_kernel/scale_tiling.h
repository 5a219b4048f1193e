#pragma once

#include "ascendc/host_api/tiling/template_argument.h"

struct ScaleTiling {
    uint32_t length;
    float factor;
    int32_t axes[2];
};

ASCENDC_TPL_ARGS_DECL(Scale, ASCENDC_TPL_DATATYPE_DECL(T, C_DT_FLOAT, C_DT_FLOAT16, ASCENDC_TPL_INPUT(0)),
                      ASCENDC_TPL_UINT_DECL(SHIFT, 4, ASCENDC_TPL_UI_MIX, 1, 0, 2, 10U, 20U),
                      ASCENDC_TPL_BOOL_DECL(HAS_BIAS, 0, 1));
ASCENDC_TPL_SEL(ASCENDC_TPL_ARGS_SEL(ASCENDC_TPL_DATATYPE_SEL(T, C_DT_FLOAT, C_DT_FLOAT16),
                                     ASCENDC_TPL_UINT_SEL(SHIFT, ASCENDC_TPL_UI_LIST, 0, 20),
                                     ASCENDC_TPL_BOOL_SEL(HAS_BIAS, 0, 1)));
