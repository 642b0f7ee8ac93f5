// The softmax loss with its gradient, a warp for each row.
#include <common.cuh>

struct SoftmaxLossArgs {
    View logits, sets, losses;
    const unsigned* labels;
    float scale;
};

KERNEL(softmax_loss, THREADS, SoftmaxLossArgs) {
    const int row = block_index() * (THREADS / WARP) + warp_index(), cols = args.logits.cols;
    if (row >= args.logits.rows) return;
    float* logits = args.logits[row];
    const unsigned target = args.labels[row];
    if (target >= static_cast<unsigned>(cols + args.sets.rows)) trap();
    const int label = target;
    const auto agrees = [&](int j) { return label < cols ? j == label : args.sets[label - cols][j] != 0.0f; };

    // Each sum has its own highest term, since all that agree may be far below the best.
    float highest = -infinity(), highest_agreeing = -infinity();
    for (int j = lane_index(); j < cols; j += WARP) {
        highest = fmaxf(highest, logits[j]);
        if (agrees(j)) highest_agreeing = fmaxf(highest_agreeing, logits[j]);
    }
    highest = max_lanes(highest), highest_agreeing = max_lanes(highest_agreeing);
    const auto weight = [&](int j) { return expf(logits[j] - highest); };
    const auto agreeing_weight = [&](int j) { return agrees(j) ? expf(logits[j] - highest_agreeing) : 0.0f; };

    float total = 0.0f, agreeing = 0.0f;
    for (int j = lane_index(); j < cols; j += WARP) total += weight(j), agreeing += agreeing_weight(j);
    total = sum_lanes(total), agreeing = sum_lanes(agreeing);
    if (lane_index() == 0) args.losses[row][0] = args.scale * (highest - highest_agreeing + logf(total / agreeing));
    for (int j = lane_index(); j < cols; j += WARP)
        logits[j] = args.scale * (weight(j) / total - agreeing_weight(j) / agreeing);
}
