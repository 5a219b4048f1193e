// Ascend C for the vector core. These headers only declare the vendor's names and forward each call to the emulator.
//
// The files named tilemu_*.h are generated from the emulator's call table, by header.py.
#pragma once

#include "tilemu/bridge.h"
#include "tilemu/float16.h"
#include "tilemu_enums.h"
#include "tilemu/constants.h"
#include "tilemu_structs.h"
#include "tilemu_tilings.h"
#include "tilemu/tensors.h"
#include "tilemu/library.h"
#include "tilemu_calls.h"
#include "tilemu/pipe.h"
#include "tilemu/system.h"
#include "tilemu/forwarding.h"
#include "tilemu/tensor_lists.h"
#include "tilemu/intrinsics.h"
#include "tilemu/pointer_calls.h"
