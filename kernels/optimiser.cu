// The gradient's norm, and Adam with the clipping folded in. The equations are at `AdamStep` in src/backend/ops/adam.rs.
#include <float_view.cuh>

// Some rows of a table, or with no list its first `count`.
struct ChosenRows {
    const unsigned* list;
    int count, bound;

    DEVICE int operator[](int index) const {
        if (list && list[index] >= static_cast<unsigned>(bound)) trap();
        return list ? list[index] : index;
    }
};

struct SumSquaresArgs {
    // `parts` has a row for each warp of the grid.
    View x, parts;
    ChosenRows rows;
};

KERNEL(sum_squares, THREADS, SumSquaresArgs) {
    float sum = 0.0f;
    for_each_quad(args.rows.count, args.x.cols, [&](int i, int j, int count) {
        const float4 v = read4(args.x[args.rows[i]] + j, count);
        sum += (v.x * v.x + v.y * v.y) + (v.z * v.z + v.w * v.w);
    });
    sum = sum_lanes(sum);
    if (lane_index() == 0) args.parts[block_index() * (THREADS / WARP) + warp_index()][0] = sum;
}

struct AdamArgs {
    View weights, gradients, first_moments, second_moments;
    // If given: the loss, and the sum of the gradients' squares, whose root is clipped at `limit`.
    View totals;
    // If given, the weights' copy in 16 bits.
    FloatView rounded;
    ChosenRows rows;
    float rate, beta1, beta2, epsilon, correction2, gradient_scale, l2, decay;
    // The momentum is `of_moment` times the first moment, plus `of_gradient` times the gradient.
    float of_moment, of_gradient, limit;
};

KERNEL(adam, THREADS, AdamArgs) {
    float scale = args.gradient_scale;
    if (args.totals.given()) {
        const float loss = args.totals[0][0], squares = args.totals[0][1], norm = sqrtf(squares) * scale;
        if (!(fabsf(loss) < infinity() && squares < infinity())) return;
        if (args.limit > 0.0f && norm > args.limit) scale *= args.limit / norm;
    }
    for_each_quad(args.rows.count, args.weights.cols, [&](int index, int j, int count) {
        const int i = args.rows[index];
        float4 w = read4(args.weights[i] + j, count), g = read4(args.gradients[i] + j, count);
        float4 m = read4(args.first_moments[i] + j, count), v = read4(args.second_moments[i] + j, count);
        const auto update = [&](float& w, float g, float& m, float& v) {
            g = scale * g + args.l2 * w;
            m = args.beta1 * m + (1.0f - args.beta1) * g;
            v = args.beta2 * v + (1.0f - args.beta2) * g * g;
            const float momentum = args.of_moment * m + args.of_gradient * g;
            const float step = momentum / (sqrtf(v / args.correction2) + args.epsilon);
            w = (1.0f - args.rate * args.decay) * w - args.rate * step;
        };
        update(w.x, g.x, m.x, v.x), update(w.y, g.y, m.y, v.y), update(w.z, g.z, m.z, v.z), update(w.w, g.w, m.w, v.w);
        write4(args.weights[i] + j, count, w), write4(args.gradients[i] + j, count, {});
        write4(args.first_moments[i] + j, count, m), write4(args.second_moments[i] + j, count, v);
        if (args.rounded.is_half()) args.rounded.write(i, j, w);
    });
}
