// The gradient's norm, and Adam with the clipping folded in. The equations are at `AdamStep` in src/backend/ops/adam.rs.
#include <common.cuh>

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
    for_each_cell(args.rows.count, args.weights.cols, [&](int index, int j) {
        const int i = args.rows[index];
        const float w = args.weights[i][j], g = scale * args.gradients[i][j] + args.l2 * w;
        const float m = args.beta1 * args.first_moments[i][j] + (1.0f - args.beta1) * g;
        const float v = args.beta2 * args.second_moments[i][j] + (1.0f - args.beta2) * g * g;
        const float step = (args.of_moment * m + args.of_gradient * g) / (sqrtf(v / args.correction2) + args.epsilon);
        args.weights[i][j] = (1.0f - args.rate * args.decay) * w - args.rate * step;
        args.gradients[i][j] = 0.0f;
        args.first_moments[i][j] = m;
        args.second_moments[i][j] = v;
    });
}
