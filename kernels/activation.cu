// GeGLU and tanh. A thread takes four cells of the output.
#include <float_view.cuh>

struct ActivationArgs {
    // In a backward pass `out` is the output's gradient.
    FloatView x, out, d_x;

    // The left or right half of `x` or `d_x`.
    DEVICE FloatView half(const FloatView& wide, int side) const { return wide.columns(side * out.cols, out.cols); }
};

KERNEL(geglu, THREADS, ActivationArgs) {
    follow_earlier_kernels();
    for_each_quad(args.out.rows, args.out.cols, [&](int i, int j, int) {
        const float4 left = args.half(args.x, 0).fetch(i, j), right = args.half(args.x, 1).fetch(i, j);
        const auto gated = [](int, float a, float b) { return exact_gelu(a) * b; };
        args.out.write(i, j, map4(args.x.widen(left), args.x.widen(right), gated));
    });
}

KERNEL(geglu_backward, THREADS, ActivationArgs) {
    for_each_quad(args.out.rows, args.out.cols, [&](int i, int j, int) {
        float4 a = args.half(args.x, 0).fetch(i, j), b = args.half(args.x, 1).fetch(i, j), d = args.out.fetch(i, j);
        a = args.x.widen(a), b = args.x.widen(b), d = args.out.widen(d);
        const float4 gated = multiply4(d, b);
        args.half(args.d_x, 0).write(i, j, map4(gated, a, [](int, float p, float x) { return p * gelu_slope(x); }));
        args.half(args.d_x, 1).write(i, j, map4(d, a, [](int, float p, float x) { return p * exact_gelu(x); }));
    });
}

KERNEL(tanh_forward, THREADS, ActivationArgs) {
    for_each_quad(args.out.rows, args.out.cols, [&](int i, int j, int) {
        args.out.write(i, j, map4(args.x.read(i, j), {}, [](int, float x, float) { return tanhf(x); }));
    });
}

KERNEL(tanh_backward, THREADS, ActivationArgs) {
    for_each_quad(args.out.rows, args.out.cols, [&](int i, int j, int) {
        args.out.write(i, j, map4(args.x.read(i, j), args.out.read(i, j), [](int, float x, float d) {
            const float y = tanhf(x);
            return d * (1.0f - y * y);
        }));
    });
}
