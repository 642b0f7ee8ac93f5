// Rounding to bf16 in plain integer code, for a card that has no instruction for it.
#pragma once

// Of a float's bits: to the nearest, and of two equally near the even one.
DEVICE unsigned rounded_to_bf16(unsigned bits) {
    return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
