// The declaration of a templated tiling key turns into text, which keys.py reads.
#pragma once

#include "tilemu_key_values.h"

#define TILEMU_QUOTE(...) #__VA_ARGS__
#define TILEMU_QUOTED(...) TILEMU_QUOTE(__VA_ARGS__)

#define ASCENDC_TPL_INPUT(index) (100000000 + (index))
#define ASCENDC_TPL_OUTPUT(index) (900000000 + (index))

#define ASCENDC_TPL_UINT_DECL(name, bits, ...) indexed(name, bits, __VA_ARGS__)
#define ASCENDC_TPL_BOOL_DECL(name, ...) plain(name, 1, __VA_ARGS__)
#define ASCENDC_TPL_DTYPE_DECL(name, ...) plain(name, 8, __VA_ARGS__)
#define ASCENDC_TPL_FORMAT_DECL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_KERNEL_TYPE_DECL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_DATATYPE_DECL(name, ...) typed(name, 8, __VA_ARGS__)

#define ASCENDC_TPL_ARGS_SEL(...) selection(__VA_ARGS__)
#define ASCENDC_TPL_UINT_SEL(name, ...) indexed(name, 0, __VA_ARGS__)
#define ASCENDC_TPL_BOOL_SEL(name, ...) plain(name, 0, __VA_ARGS__)
#define ASCENDC_TPL_DTYPE_SEL ASCENDC_TPL_BOOL_SEL
#define ASCENDC_TPL_FORMAT_SEL ASCENDC_TPL_BOOL_SEL
#define ASCENDC_TPL_DATATYPE_SEL ASCENDC_TPL_BOOL_SEL
#define ASCENDC_TPL_SHARED_KERNEL_TYPE_SEL ASCENDC_TPL_BOOL_SEL
#define ASCENDC_TPL_KERNEL_TYPE_SEL(...) plain(kernel_type, 0, __VA_ARGS__)
#define ASCENDC_TPL_DETERMINISTIC_SEL(...) plain(deterministic, 0, __VA_ARGS__)
#define ASCENDC_TPL_TILING_STRUCT_SEL(name) tiling(name)
