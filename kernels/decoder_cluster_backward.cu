// The backward pass of a decoder on a cluster. A step has two barriers of the cluster: one before the members add up
// their terms of the attention's gradient, and one before they add up those of the state's.
#include <decoder_cluster.cuh>

namespace recurrence {

// What a thread reads from global memory for a step.
struct MemberLesson {
    GruLesson gru = {};
    // For its unit, for its label and its column of the rest, and for its position.
    float query = 0.0f, d_label = 0.0f, d_rest = 0.0f, alpha = 0.0f;

    DEVICE MemberLesson(const DecoderBackward& run, const Member& member, int step) {
        const int row = member.block.row(Member::slot(), step), lane = own_lane(), k = member.units.first + lane;
        if (row >= 0 && Member::has_units() && lane < member.units.count) {
            gru = {Gates<GRU_SAVED>::load(run.saved[row] + k, run.pass.units()), run.d_states[row][k]};
            query = run.query(row)[k];
        }
        if (row >= 0 && !Member::has_units()) {
            if (lane < member.labels.count) d_label = run.d_mixed[row][member.labels.first + lane];
            if (lane < member.rest.count) d_rest = run.d_mixed[row][run.pass.labels() + member.rest.first + lane];
        }
        if (const int j = opaque(thread_index()); j < member.positions) {
            const int owner = member.slot_of[j], attending = member.block.row(owner, step);
            if (attending >= 0) alpha = run.alpha(attending)[member.first_row + j - member.block.starts[owner]];
        }
    }
};

// Replaces the attention of this warp's slot by the gradient of its scores.
DEVICE void differentiate_softmax(const Member& member, float* d_alpha, float* d_scores) {
    const int start = member.start(), end = start + member.length();
    float expected = 0.0f;
    ROLLED for (int j = start + own_lane(); j < end; j += WARP) {
        d_alpha[j] = sum_members(member.terms + j);
        expected += member.alpha[j] * d_alpha[j];
    }
    expected = sum_lanes(expected);
    ROLLED for (int j = start + own_lane(); j < end; j += WARP) {
        member.alpha[j] *= d_alpha[j] - expected;
        if (d_scores) d_scores[j - start] = member.alpha[j];
    }
}

// The gradients of `vector` and of the queries for this warp's slot, by both its warps. The second join `operand`.
DEVICE void differentiate_scores(const DecoderBackward& run, const Member& member, int row, const float* queries,
                                 float* operand) {
    const int unit = Member::summed_column(), start = member.start();
    const bool exists = unit < member.units.count;
    const int end = exists ? start + member.length() : 0;
    const float query = queries[unit];
    float d_vector = 0.0f, slope = 0.0f;
    UNROLL_4 for (int j = start + Member::first_summed(); j < end; j += 2) {
        const float squashed = quick_tanh(query + member.keys[j][unit]);
        d_vector += member.alpha[j] * squashed;
        slope += member.alpha[j] * (1.0f - squashed * squashed);
    }
    d_vector = Member::join_halves(d_vector), slope = Member::join_halves(slope);
    if (!exists || Member::first_summed() != 0) return;
    const int k = member.units.first + unit;
    run.d_vector[row][k] = d_vector;
    run.d_recurrent[row][3 * run.pass.units() + k] = operand[unit] = member.vector[unit] * slope;
}

}  // namespace recurrence

using ClusterBackwardArgs = recurrence::ClusterArgs<recurrence::DecoderBackward>;

// A group has no more positions than a block has threads.
CLUSTER_KERNEL(decoder_cluster_backward, recurrence::BLOCK, ClusterBackwardArgs, recurrence::MEMBERS) {
    using namespace recurrence;
    const int cluster = block_index() / MEMBERS;
    const DecoderBackward& run = args.runs.of(cluster);
    const DecoderPass& pass = run.pass;
    const int d = pass.units();

    float* scratch = dynamic_shared();
    const Member member(pass, args.groups + cluster / args.runs.count, !pass.backward, scratch);
    // The transpose of the member's rows gives its term of every unit's gradient.
    const BlockWeight weight(pass.weight, scratch, [&](int row, int col) { return member.weight_at(col, row); });
    const Vectors operand = weight.take_operand(scratch, SLOTS), product = weight.take_product(scratch, SLOTS);
    const Vectors queries(scratch, SLOTS, WARP);
    float* const d_alpha = take(scratch, member.positions);
    clear(operand.data, scratch);

    MemberLesson lesson(run, member, 0);
    float kept = 0.0f;

    ROLLED for (int step = 0; step < member.block.steps; ++step) {
        const int slot = Member::slot(), lane = own_lane(), row = member.block.row(slot, step);
        const int k = member.units.first + lane, spacing = member.units.size;
        float* const d_context = member.context[slot];
        const bool advances = row >= 0 && Member::has_units() && lane < member.units.count;
        const GruGradients gradients(lesson.gru, kept + (advances && step > 0 ? sum_members(product[slot] + k) : 0.0f));
        kept = gradients.kept;
        if (advances) {
            gradients.recurrent.store(operand[slot] + member.first_gate() + lane, spacing);
            gradients.gates.store(d_context + lane, spacing);
            queries[slot][lane] = lesson.query;
        }
        if (!Member::has_units() && lane < member.labels.count) d_context[member.first_label() + lane] = lesson.d_label;
        if (!Member::has_units() && lane < member.rest.count) d_context[member.first_rest() + lane] = lesson.d_rest;
        if (const int j = opaque(thread_index()); j < member.positions) member.alpha[j] = lesson.alpha;
        barrier();
        member.reduce_positions(step, member.values, member.value_cols(), [&](int owner, int col, float4 values) {
            return dot(load4(member.context[owner] + col), values);
        });
        cluster_barrier();

        // After the barrier, which would wait for these loads and stores.
        lesson = MemberLesson(run, member, step + 1);
        if (advances) {
            gradients.recurrent.store(run.d_recurrent[row] + k, d);
            gradients.gates.store(run.d_gates[row] + k, d);
        }
        if (row >= 0 && !Member::has_units())
            differentiate_softmax(member, d_alpha, cluster_rank() == slot ? run.d_scores[row] : nullptr);
        barrier();
        if (row >= 0) differentiate_scores(run, member, row, queries[slot], operand[slot]);
        barrier();
        if (step + 1 < member.block.steps) weight.multiply<1>(operand, product, member.slots);
        cluster_barrier();
    }
}
