// Rotation by itself, where attention does not do it. A thread turns four points.
#include <rotary.cuh>

struct RotateArgs {
    // In 16 bits, half a head is a multiple of 4.
    FloatView x;
    Rotary rotary;
    float sign;
};

KERNEL(rotate, THREADS, RotateArgs) {
    follow_earlier_kernels();
    const int size = args.rotary.table.cols, half = size / 2, quads = (half + 3) / 4;
    for_each_cell(args.x.rows, args.x.cols / size * quads, [&](int i, int quad) {
        const int head = quad / quads * size, c = quad % quads * 4;
        const FloatView first = args.x.columns(head, half), second = args.x.columns(head + half, half);
        float4 a = first.fetch(i, c), b = second.fetch(i, c);
        a = first.widen(a), b = second.widen(b);
        args.rotary.turn(i, c, args.sign, a, b);
        first.write(i, c, a), second.write(i, c, b);
    });
}
