// Activations in f32 or in 16 bits, read and written four columns at a time.
#pragma once

#include <common.cuh>

// `DType` of src/backend/dtype.rs.
namespace dtypes {
enum { F32, BF16, HALF, INT8 };
}

// The four values in the first two words.
template <class Format>
DEVICE float4 unpack(float4 words) {
    const unsigned first = bits_of(words.x), second = bits_of(words.y);
    return {Format::low(first), Format::high(first), Format::low(second), Format::high(second)};
}

// In 16 bits, rows are whole multiples of 16 bytes. One that was not given has no columns.
struct FloatView {
    float* words;
    // In words.
    long long stride;
    int rows, cols;
    int dtype, padding;

    DEVICE float* operator[](int row) const { return words + row * stride; }
    DEVICE bool is_half() const { return dtype != dtypes::F32; }
    DEVICE unsigned* pairs(int row, int col) const { return reinterpret_cast<unsigned*>((*this)[row]) + col / 2; }
    DEVICE unsigned pack(float low, float high) const {
        return dtype == dtypes::BF16 ? Bf16::pack(low, high) : F16::pack(low, high);
    }

    // Four values as they lie, or zeros past the row's end. Nothing waits for them until `widen`, so fetches overlap.
    DEVICE float4 fetch(int row, int col) const {
        if (!is_half()) return read4((*this)[row] + col, cols - col);
        return col < cols ? load2((*this)[row] + col / 2) : float4{};
    }

    DEVICE float4 widen(float4 fetched) const {
        return !is_half() ? fetched : dtype == dtypes::BF16 ? unpack<Bf16>(fetched) : unpack<F16>(fetched);
    }

    DEVICE float4 read(int row, int col) const { return widen(fetch(row, col)); }

    // It has no branch, so that the reads of a loop overlap.
    DEVICE float cell(int row, int col) const {
        const float word = (*this)[row][col >> is_half()];
        const unsigned bits = bits_of(word) >> col % 2 * 16;
        const float as_bf16 = Bf16::low(bits), as_f16 = F16::low(bits);
        return !is_half() ? word : dtype == dtypes::BF16 ? as_bf16 : as_f16;
    }

    DEVICE void write(int row, int col, float4 v) const {
        if (!is_half()) return write4((*this)[row] + col, cols - col, v);
        if (col < cols) store2(pairs(row, col), pack(v.x, v.y), pack(v.z, v.w));
    }

    // `count` of its columns from `first`, which in 16 bits are multiples of 4.
    DEVICE FloatView columns(int first, int count) const {
        return {words + (is_half() ? first / 2 : first), stride, rows, count, dtype, 0};
    }
};

// `value(i, a[i], b[i])` for each of the four.
template <class Value>
DEVICE float4 map4(float4 a, float4 b, Value value) {
    return {value(0, a.x, b.x), value(1, a.y, b.y), value(2, a.z, b.z), value(3, a.w, b.w)};
}

DEVICE float4 multiply4(float4 a, float4 b) { return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w}; }
