// A label decoder's backward pass. The pass does only what the step before waits for, and a second kernel the rest.
#include <decoder.cuh>

struct DecoderBackwardArgs {
    recurrence::Runs<recurrence::DecoderBackward> runs;
    Scratch scratch;
};

namespace recurrence {

// From the contexts' gradient, that of the scores, of `vector` and of the queries, which also join `operand`.
DEVICE void attend_backward(const DecoderBackward& run, const BlockBatch& block, int step, const Vectors& d_context,
                            const Vectors& d_scores, const Vectors& operand) {
    const DecoderPass& pass = run.pass;
    reduce_rows(block, step, pass.values, d_scores,
                [&](int slot, int col, float4 values) { return dot(load4(d_context[slot] + col), values); });
    warp_for_each_slot(block, step, [&](int slot, int row) {
        const float* alpha = run.alpha(row);
        float expected = 0.0f;
        ROLLED for (int j = lane_index(); j < block.lengths[slot]; j += WARP) expected += alpha[j] * d_scores[slot][j];
        expected = sum_lanes(expected);
        ROLLED for (int j = lane_index(); j < block.lengths[slot]; j += WARP)
            run.d_scores[row][j] = d_scores[slot][j] = alpha[j] * (d_scores[slot][j] - expected);
    });
    block.for_each_unit(pass.units(), step, [&](const Unit& unit) {
        constexpr int AHEAD = 16;
        const int length = block.lengths[unit.slot];
        const float* from = pass.keys[block.starts[unit.slot]] + unit.k;
        const float query = run.query(unit.row)[unit.k], vector = pass.vector[0][unit.k];
        float d_vector = 0.0f, slope = 0.0f;
        ROLLED for (int j = 0; j < length; j += AHEAD) {
            float keys[AHEAD];
            UNROLL for (int i = 0; i < AHEAD; ++i, from += pass.keys.stride) keys[i] = j + i < length ? *from : 0.0f;
            UNROLL for (int i = 0; i < AHEAD; ++i) {
                const float d_score = (d_scores[unit.slot] + j)[i];
                const float squashed = quick_tanh(query + keys[i]);
                d_vector += d_score * squashed;
                slope += d_score * (1.0f - squashed * squashed);
            }
        }
        run.d_vector[unit.row][unit.k] = d_vector;
        run.d_recurrent[unit.row][3 * pass.units() + unit.k] = vector * slope;
        operand[unit.slot][3 * pass.weight.spacing + unit.k] = vector * slope;
    });
    barrier();
}

// The positions that one block of `decoder_attended_gradients` takes.
constexpr int POSITIONS = 8;

}  // namespace recurrence

KERNEL(decoder_backward, recurrence::BLOCK, DecoderBackwardArgs) {
    using namespace recurrence;
    const DecoderBackward& run = args.runs.of(block_index());
    const int index = block_index() / args.runs.count;
    const DecoderPass& pass = run.pass;
    const int d = pass.units();
    float* scratch = args.scratch.start();
    const auto sequence = [&](int slot) { return pass.batch.sequence(index, slot); };
    const BlockBatch block(pass.batch, !pass.backward, scratch, sequence);
    const BlockWeight weight(pass.weight, pass.weight.pieces, scratch);
    const Vectors operand = weight.take_operand(scratch, block.slots);
    const Vectors product = weight.take_product(scratch, block.slots);
    const Vectors kept(scratch, block.slots, d), d_context(scratch, block.slots, whole_quads(pass.values.cols));
    const Vectors d_scores(scratch, block.slots, pass.positions());
    clear(operand.data, scratch);

    for (int step = 0; step < block.steps; ++step) {
        const auto fetch = [&](const Unit& unit) {
            return GruLesson{Gates<GRU_SAVED>::load(run.saved[unit.row] + unit.k, d), run.d_states[unit.row][unit.k]};
        };
        const auto prepare = [&] {
            block.for_each_unit(run.d_mixed.cols, step, [&](const Unit& unit) {
                d_context[unit.slot][3 * d + unit.k] = run.d_mixed[unit.row][unit.k];
            });
            if (step > 0) weight.multiply<1>(operand, product, block.slots);
        };
        block.advance(d, step, fetch, prepare, [&](const Unit& unit, const GruLesson& lesson) {
            const GruGradients gradients(lesson, kept[unit.slot][unit.k] + product[unit.slot][unit.k]);
            kept[unit.slot][unit.k] = gradients.kept;
            gradients.recurrent.store(operand[unit.slot] + unit.k, pass.weight.spacing);
            gradients.recurrent.store(run.d_recurrent[unit.row] + unit.k, d);
            gradients.gates.store(run.d_gates[unit.row] + unit.k, d);
            if (pass.attends()) gradients.gates.store(d_context[unit.slot] + unit.k, d);
        });
        if (pass.attends()) attend_backward(run, block, step, d_context, d_scores, operand);
    }
}

// The gradients of the keys and values, each a sum over the steps of its sequence. A thread has a column of either.
KERNEL(decoder_attended_gradients, THREADS, DecoderBackwardArgs) {
    using namespace recurrence;
    const DecoderBackward& run = args.runs.of(block_index());
    const int index = block_index() / args.runs.count;
    const DecoderPass& pass = run.pass;
    const int d = pass.units(), stretches = (pass.longest + POSITIONS - 1) / POSITIONS;
    const int sequence = index / stretches % pass.batch.count, first = index % stretches * POSITIONS;
    const int col = index / (stretches * pass.batch.count) * THREADS + thread_index();
    const int start = pass.batch.offsets[sequence], end = pass.batch.offsets[sequence + 1];
    if (first >= end - start || col >= d + pass.values.cols) return;
    const auto position = [&](int j) { return smaller(first + j, end - start - 1); };

    float sums[POSITIONS] = {};
    if (col < d) {
        float keys[POSITIONS];
        UNROLL for (int j = 0; j < POSITIONS; ++j) keys[j] = pass.keys[start + position(j)][col];
        for (int row = start; row < end; ++row) {
            const float query = run.query(row)[col];
            UNROLL for (int j = 0; j < POSITIONS; ++j) {
                const float squashed = quick_tanh(query + keys[j]);
                sums[j] += run.d_scores[row][position(j)] * (1.0f - squashed * squashed);
            }
        }
    } else {
        for (int row = start; row < end; ++row) {
            const float d_context = col < 4 * d ? run.d_gates[row][col - d] : run.d_mixed[row][col - 4 * d];
            UNROLL for (int j = 0; j < POSITIONS; ++j) sums[j] += run.alpha(row)[position(j)] * d_context;
        }
    }
    UNROLL for (int j = 0; j < POSITIONS; ++j) {
        if (start + first + j >= end) continue;
        if (col < d) run.d_keys[start + first + j][col] = pass.vector[0][col] * sums[j];
        else run.d_values[start + first + j][col - d] = sums[j];
    }
}
