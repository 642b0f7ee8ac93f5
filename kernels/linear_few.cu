// A tensor-core product of few rows, as of one sentence, or of few columns. It can also normalise its input.
//
// A block makes a tile of 32 × 32, so it reads as many bytes of a sentence as of the weight. Its warps split the depth,
// read straight into registers, and add up in a fixed order. The order along the depth is free if both operands keep
// the same one, so a lane takes eight values side by side.
#include <cast.cuh>

// Memory that a later kernel will read.
struct Upcoming {
    const char* start;
    long long bytes;
};

struct FewRowsArgs {
    Upcoming next_weight;
    FloatView left;
    // No kernel that this one can overlap writes it.
    HalfView right;
    Epilogue epilogue;
};

// Every row of these starts on a multiple of 16 bytes, and has a multiple of 8 columns.
struct NormFewRowsArgs {
    FewRowsArgs product;
    View gain, bias;
    // The normalised rows, in the operands' format.
    FloatView normed;
    float epsilon;
    int padding;
};

namespace few_rows {

constexpr int TILE = 32, WARPS = THREADS / WARP, STEP = 32, LINE = 128;
// A lane reads from this many rows of each operand, which lie 8 apart.
constexpr int LINES = TILE / 8;
// The steps of a warp that the norm holds, which makes rows of 1024.
constexpr int NORM_STEPS = 4;

struct alignas(16) Parts {
    float sums[WARPS][TILE][TILE];

    // Rows are turned against each other, so that neither the pairs going in nor the fours coming out share a bank.
    DEVICE float* at(int warp, int row, int col) { return &sums[warp][row][col ^ row % 4 * 8]; }
};

struct alignas(16) NormMemory {
    Parts parts;
    float gain[NORM_STEPS * WARPS * STEP], bias[NORM_STEPS * WARPS * STEP];
    float totals[2][TILE][WARPS];
};

// Eight values in f32.
struct Eight {
    float4 low, high;

    template <class Format>
    DEVICE float4 packed() const {
        const auto word = [](float a, float b) { return float_from_bits(Format::pack(a, b)); };
        return {word(low.x, low.y), word(low.z, low.w), word(high.x, high.y), word(high.z, high.w)};
    }
};

template <class Format>
struct Tile {
    const FewRowsArgs& args;
    int top, first_col;
    float sums[2][LINES][4] = {};
    float4 shift, rest;

    // Neighbouring blocks share their rows of the weight.
    DEVICE explicit Tile(const FewRowsArgs& given) : args(given) {
        const int down = (args.left.rows + TILE - 1) / TILE;
        top = block_index() % down * TILE, first_col = block_index() / down * TILE;
    }

    // Where a step of this warp starts along the depth, and where the lane's eight values do.
    static DEVICE int start(int step) { return (step * WARPS + warp_index()) * STEP; }
    static DEVICE int place(int step) { return start(step) + lane_index() % 4 * 8; }
    static DEVICE int line(int i) { return 8 * i + lane_index() / 4; }
    // The four cells that this thread finishes.
    static DEVICE int own_row() { return thread_index() / (TILE / 4); }
    static DEVICE int own_col() { return thread_index() % (TILE / 4) * 4; }

    DEVICE bool has(int step, int i) const { return top + line(i) < args.left.rows && place(step) < args.left.cols; }

    DEVICE float4 fetch_half(int step, int i) const {
        return has(step, i) ? load4(args.left[top + line(i)] + place(step) / 2) : float4{};
    }

    DEVICE Eight fetch_floats(int step, int i) const {
        const float* from = args.left[top + line(i)] + place(step);
        const int count = has(step, i) ? args.left.cols - place(step) : 0;
        return {read4(from, count), read4(from + 4, count - 4)};
    }

    template <int STEPS>
    DEVICE void fetch_weight(float4 (&to)[STEPS][LINES], int first) const {
        UNROLL for (int step = 0; step < STEPS; ++step)
            UNROLL for (int j = 0; j < LINES; ++j) {
                const int row = first_col + line(j), k = place(first + step);
                const float* from = reinterpret_cast<const float*>(args.right[row] + k / 2);
                to[step][j] = row < args.right.rows && k < args.left.cols ? load4(from) : float4{};
            }
    }

    // All that can be done while the kernel before still runs, and then the wait for it.
    template <int STEPS>
    DEVICE void begin(float4 (&weight)[STEPS][LINES]) {
        fetch_weight(weight, 0);
        if (thread_index() == 0 && args.epilogue.bias.given()) prefetch(args.epilogue.bias.data + first_col);
        const long long stride = static_cast<long long>(block_count()) * THREADS * LINE;
        long long at = (static_cast<long long>(block_index()) * THREADS + thread_index()) * LINE;
        ROLLED for (; at < args.next_weight.bytes; at += stride) prefetch(args.next_weight.start + at);
        follow_earlier_kernels();
    }

    // Early, so that `finish` need not wait for memory.
    DEVICE void fetch_epilogue() {
        shift = args.epilogue.fetch_bias(first_col + own_col());
        rest = args.epilogue.fetch_residual(top + own_row(), first_col + own_col());
    }

    DEVICE void multiply(int step, const float4 (&left)[LINES], const float4 (&right)[LINES]) {
        if (start(step) >= args.left.cols) return;
        UNROLL for (int half = 0; half < 2; ++half) {
            if (top + 16 * half >= args.left.rows) break;
            const float4 upper = left[2 * half], lower = left[2 * half + 1];
            const unsigned first[4] = {bits_of(upper.x), bits_of(lower.x), bits_of(upper.y), bits_of(lower.y)};
            const unsigned second[4] = {bits_of(upper.z), bits_of(lower.z), bits_of(upper.w), bits_of(lower.w)};
            UNROLL for (int j = 0; j < LINES; ++j)
                Format::mma(sums[half][j], first, bits_of(right[j].x), bits_of(right[j].y));
            UNROLL for (int j = 0; j < LINES; ++j)
                Format::mma(sums[half][j], second, bits_of(right[j].z), bits_of(right[j].w));
        }
    }

    DEVICE void finish(Parts& parts) const {
        UNROLL for (int i = 0; i < LINES; ++i)
            UNROLL for (int j = 0; j < LINES; ++j) {
                float* to = parts.at(warp_index(), line(i), 8 * j + lane_index() % 4 * 2);
                const float(&mine)[4] = sums[i / 2][j];
                store2(reinterpret_cast<unsigned*>(to), bits_of(mine[i % 2 * 2]), bits_of(mine[i % 2 * 2 + 1]));
            }
        barrier();
        float4 sum = {};
        UNROLL for (int warp = 0; warp < WARPS; ++warp) sum = add4(sum, load4(parts.at(warp, own_row(), own_col())));
        args.epilogue.template finish<Format>(top + own_row(), first_col + own_col(), sum, shift, rest);
    }
};

// A warp has STEPS steps of both operands under way at once.
template <class Format, bool HALF, int STEPS>
DEVICE void linear(const FewRowsArgs& args, Parts& parts) {
    Tile<Format> tile(args);
    float4 weight[STEPS][LINES];
    tile.begin(weight);
    tile.fetch_epilogue();
    for (int first = 0; tile.start(first) < args.left.cols; first += STEPS) {
        if (first > 0) tile.fetch_weight(weight, first);
        Eight x[STEPS][LINES];
        UNROLL for (int step = 0; step < STEPS; ++step)
            UNROLL for (int i = 0; i < LINES; ++i)
                x[step][i] = HALF ? Eight{tile.fetch_half(first + step, i), {}} : tile.fetch_floats(first + step, i);
        UNROLL for (int step = 0; step < STEPS; ++step) {
            float4 left[LINES];
            UNROLL for (int i = 0; i < LINES; ++i)
                left[i] = HALF ? x[step][i].low : x[step][i].template packed<Format>();
            tile.multiply(first + step, left, weight[step]);
        }
    }
    tile.finish(parts);
}

template <class Format>
DEVICE void linear(const FewRowsArgs& args) {
    SHARED(Parts, parts);
    if (args.left.is_half()) linear<Format, true, 4>(args, parts);
    else linear<Format, false, 2>(args, parts);
}

// For each of a lane's rows, the mean of `term(value)` over all the warps' values.
template <class Format, class Term>
DEVICE void row_means(const Tile<Format>& tile, const Eight (&x)[NORM_STEPS][LINES], float (&totals)[TILE][WARPS],
                      float (&means)[LINES], Term term) {
    const auto of_four = [&](float4 v) { return (term(v.x) + term(v.y)) + (term(v.z) + term(v.w)); };
    UNROLL for (int i = 0; i < LINES; ++i) {
        float sum = 0.0f;
        UNROLL for (int step = 0; step < NORM_STEPS; ++step)
            if (tile.place(step) < tile.args.left.cols) sum += of_four(x[step][i].low) + of_four(x[step][i].high);
        sum = sum_lanes<4>(sum);
        if (lane_index() % 4 == 0) totals[tile.line(i)][warp_index()] = sum;
    }
    barrier();
    UNROLL for (int i = 0; i < LINES; ++i) {
        const float4 v = add4(load4(totals[tile.line(i)]), load4(totals[tile.line(i)] + 4));
        means[i] = ((v.x + v.y) + (v.z + v.w)) / tile.args.left.cols;
    }
}

// Every block normalises its rows whole, and they share the writing of them.
template <class Format>
DEVICE void norm_linear(const NormFewRowsArgs& args) {
    SHARED(NormMemory, memory);
    const FloatView& input = args.product.left;
    const int col = 4 * thread_index(), count = input.cols - col;
    if (count > 0 && col % (LINE / 4) == 0) {
        prefetch(args.gain.data + col);
        if (args.bias.given()) prefetch(args.bias.data + col);
    }
    Tile<Format> tile(args.product);
    // The last step's weight waits for registers. Rows of 768 have no such step.
    float4 weight[NORM_STEPS - 1][LINES], last_weight[1][LINES];
    tile.begin(weight);

    if (count > 0) copy_async(memory.gain + col, args.gain.data + col);
    else store4(memory.gain + col, {});
    if (count > 0 && args.bias.given()) copy_async(memory.bias + col, args.bias.data + col);
    else store4(memory.bias + col, {});
    commit_copies();
    Eight x[NORM_STEPS][LINES];
    if (input.is_half()) {
        UNROLL for (int step = 0; step < NORM_STEPS; ++step)
            UNROLL for (int i = 0; i < LINES; ++i) x[step][i].low = tile.fetch_half(step, i);
        UNROLL for (int step = 0; step < NORM_STEPS; ++step)
            UNROLL for (Eight& v : x[step]) v = {unpack<Format>(v.low), unpack<Format>({v.low.z, v.low.w, 0, 0})};
    } else {
        UNROLL for (int step = 0; step < NORM_STEPS; ++step)
            UNROLL for (int i = 0; i < LINES; ++i) {
                const float* from = input[tile.top + tile.line(i)] + tile.place(step);
                x[step][i] = tile.has(step, i) ? Eight{load4(from), load4(from + 4)} : Eight{};
            }
    }
    wait_copies<0>();

    // Two passes, since E[x²] − mean² cancels when the mean is large.
    float means[LINES], scales[LINES];
    row_means(tile, x, memory.totals[0], means, [](float value) { return value; });
    UNROLL for (int step = 0; step < NORM_STEPS; ++step)
        UNROLL for (int i = 0; i < LINES; ++i) {
            const float4 shift = {-means[i], -means[i], -means[i], -means[i]};
            x[step][i] = {add4(x[step][i].low, shift), add4(x[step][i].high, shift)};
        }
    row_means(tile, x, memory.totals[1], scales, [](float value) { return value * value; });
    UNROLL for (float& scale : scales) scale = 1.0f / sqrtf(scale + args.epsilon);

    const int across = (args.product.right.rows + TILE - 1) / TILE;
    UNROLL for (int step = 0; step < NORM_STEPS; ++step) {
        if (step > 0 && tile.start(step) >= input.cols) break;
        const int k = tile.place(step);
        const Eight gains = {load4(memory.gain + k), load4(memory.gain + k + 4)};
        const Eight biases = {load4(memory.bias + k), load4(memory.bias + k + 4)};
        const bool writes = tile.start(step) / STEP % across == tile.first_col / TILE;
        float4 left[LINES];
        UNROLL for (int i = 0; i < LINES; ++i) {
            const auto scaled = [&](int, float value, float by) { return value * scales[i] * by; };
            const Eight normed = {add4(map4(x[step][i].low, gains.low, scaled), biases.low),
                                  add4(map4(x[step][i].high, gains.high, scaled), biases.high)};
            left[i] = normed.template packed<Format>();
            if (writes && tile.has(step, i)) store4(args.normed[tile.top + tile.line(i)] + k / 2, left[i]);
        }
        tile.multiply(step, left, step < NORM_STEPS - 1 ? weight[step] : last_weight[0]);
        // By now there are registers for these.
        if (step == 0) tile.fetch_weight(last_weight, NORM_STEPS - 1), tile.fetch_epilogue();
    }
    tile.finish(memory.parts);
}

}  // namespace few_rows

KERNEL(linear_few_bf16, THREADS, FewRowsArgs) { few_rows::linear<Bf16>(args); }
KERNEL(linear_few_f16, THREADS, FewRowsArgs) { few_rows::linear<F16>(args); }
KERNEL(norm_linear_few_bf16, THREADS, NormFewRowsArgs) { few_rows::norm_linear<Bf16>(args); }
KERNEL(norm_linear_few_f16, THREADS, NormFewRowsArgs) { few_rows::norm_linear<F16>(args); }
