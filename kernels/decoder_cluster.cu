// The forward pass of a decoder on a cluster. A step has two barriers of the cluster: one before the members add up
// their terms of the attention's scores, and one before they gather the state.
//
// The next product does not depend on the label chosen, so it also scores the labels, a step late, and the members
// compare their best at the first barrier.
#include <decoder_cluster.cuh>

namespace recurrence {

// Turns the members' terms into the attention of this warp's slot.
DEVICE void normalise_scores(const Member& member, float* saved) {
    float* alpha = member.alpha + member.start();
    const int length = member.length();
    ROLLED for (int j = own_lane(); j < length; j += WARP) alpha[j] = sum_members(member.terms + member.start() + j);
    const Softmax softmax(alpha, length);
    ROLLED for (int j = own_lane(); j < length; j += WARP) {
        alpha[j] = expf(alpha[j] - softmax.highest) * quick_reciprocal(softmax.total);
        if (saved) saved[j] = alpha[j];
    }
}

// The context of this warp's slot, by both its warps.
DEVICE void mix_values(const Member& member) {
    const int start = member.start(), cols = member.value_cols();
    ROLLED for (int first = 0; first < cols; first += 4 * WARP) {
        const int col = first + 4 * Member::summed_column(), end = col < cols ? start + member.length() : 0;
        float4 sum = {};
        UNROLL_4 for (int j = start + Member::first_summed(); j < end; j += 2) {
            const float4 v = load4(member.values[j] + col);
            const float share = member.alpha[j];
            sum = {sum.x + share * v.x, sum.y + share * v.y, sum.z + share * v.z, sum.w + share * v.w};
        }
        sum = {Member::join_halves(sum.x), Member::join_halves(sum.y), Member::join_halves(sum.z),
               Member::join_halves(sum.w)};
        if (col < cols && Member::first_summed() == 0) store4(member.context[Member::slot()] + col, sum);
    }
}

// Copies every member's units of the states into `operand`.
DEVICE void gather_states(const Member& member, const Vectors& states, const Vectors& operand) {
    const int thread = opaque(thread_index()), k = thread % (BLOCK / 2), first = thread / (BLOCK / 2) * (SLOTS / 2);
    if (k >= member.pass.units()) return;
    float gathered[SLOTS / 2];
    UNROLL for (int i = 0; i < SLOTS / 2; ++i)
        gathered[i] = read_member(states[first + i] + k % member.units.size, k / member.units.size);
    UNROLL for (int i = 0; i < SLOTS / 2; ++i) operand[first + i][k] = gathered[i];
}

// The best of the members' candidates, each a score and the bits of a label.
DEVICE int choose_among_members(const float* best) {
    const int from = own_lane() % MEMBERS;
    const Candidate theirs = {read_member(best, from), static_cast<int>(bits_of(read_member(best + 1, from)))};
    const int label = best_of_lanes(theirs).index;
    return label == NOBODY ? 0 : label;
}

}  // namespace recurrence

using DecoderClusterArgs = recurrence::ClusterArgs<recurrence::DecoderRun>;

CLUSTER_KERNEL(decoder_cluster, recurrence::BLOCK, DecoderClusterArgs, recurrence::MEMBERS) {
    using namespace recurrence;
    const int cluster = block_index() / MEMBERS;
    const DecoderRun& run = args.runs.of(cluster);
    const DecoderPass& pass = run.pass;
    const Choice& choice = run.choice;
    const bool chooses = choice.base.given();
    const int d = pass.units();

    float* scratch = dynamic_shared();
    const Member member(pass, args.groups + cluster / args.runs.count, pass.backward, scratch);
    const int first_logit = member.first_gate() + 3 * member.units.size;
    const BlockWeight weight(pass.weight, scratch, [&](int row, int col) {
        if (row < first_logit) return member.weight_at(row, col);
        const bool exists = chooses && row - first_logit < member.labels.count && col < d;
        return exists ? choice.unpacked[member.labels.first + row - first_logit][col] : 0.0f;
    });
    const Vectors operand = weight.take_operand(scratch, SLOTS), product = weight.take_product(scratch, SLOTS);
    const Vectors states(scratch, SLOTS, WARP), best(scratch, SLOTS, 2);
    int* const previous = take_ints(scratch, SLOTS);
    clear(operand.data, scratch);

    ROLLED for (int step = 0; step < member.block.steps + chooses; ++step) {
        const int slot = Member::slot(), lane = own_lane(), k = member.units.first + lane, y = member.labels.first + lane;
        const bool has_unit = Member::has_units() && lane < member.units.count;
        const bool has_label = !Member::has_units() && lane < member.labels.count;
        float* const context = member.context[slot];
        // All that comes from global memory is asked for early enough for other work to hide the wait.
        const int row = member.block.row(slot, step), before = step > 0 ? member.block.row(slot, step - 1) : -1;
        const bool advances = has_unit && row >= 0, competes = has_label && chooses && before >= 0;
        const Gates<3> gates = advances ? Gates<3>::load(pass.gates[row] + k, d) : Gates<3>{};
        const float base = competes ? choice.base[before][y] : 0.0f;
        const Bonus bonus = competes ? choice.bonus(before, previous[slot], y) : Bonus{};
        int label = before >= 0 ? run.labels[before] : pass.labels();

        if (step > 0) {
            gather_states(member, states, operand);
            barrier();
            weight.multiply<1>(operand, product, member.slots);
            barrier();
        }
        member.reduce_positions(step, member.keys, member.first_gate(), [&](int owner, int col, float4 key) {
            return score_terms(load4(member.vector + col), load4(product[owner] + col), key);
        });
        if (!Member::has_units() && chooses) {
            Candidate own = {-infinity(), NOBODY};
            if (competes) {
                const float logit = base + product[slot][first_logit + lane] + context[member.first_label() + lane];
                if (const Candidate next = {bonus.rank(logit), y}; next.beats(own)) own = next;
            }
            own = best_of_lanes(own);
            if (lane == 0) best[slot][0] = own.score, best[slot][1] = float_from_bits(own.index);
        }
        cluster_barrier();

        if (Member::has_units()) {
            if (before >= 0 && run.checked(label) == CHOOSE) {
                label = choose_among_members(best[slot]);
                if (lane == 0 && cluster_rank() == slot) run.labels[before] = label;
            }
            if (lane == 0) previous[slot] = label;
        } else if (row >= 0) {
            const bool saves = run.record.saved.given() && cluster_rank() == slot;
            normalise_scores(member, saves ? run.record.saved[row] + (GRU_SAVED + 1) * d : nullptr);
        }
        const Gates<3> label_gates = advances ? Gates<3>::load(pass.label_gates[label] + k, d) : Gates<3>{};
        const Gates<3> bias = advances ? Gates<3>::load(pass.bias[0] + k, d) : Gates<3>{};
        barrier();
        if (row >= 0) mix_values(member);
        barrier();

        Gates<GRU_SAVED + 1> saved = {};
        float state = 0.0f;
        if (advances) {
            const int spacing = member.units.size;
            const Gates<3> recurrent = Gates<3>::load(product[slot] + member.first_gate() + lane, spacing) + bias;
            const Gates<3> inputs = gates + label_gates + Gates<3>::load(context + lane, spacing);
            states[slot][lane] = state = gru_unit(inputs, recurrent, states[slot][lane], saved.of, 1);
            saved.of[GRU_SAVED] = product[slot][lane];
        }
        cluster_barrier();

        // After the barrier, which would wait for these stores.
        if (advances) run.record.states[row][k] = state;
        if (advances && run.record.saved.given()) saved.store(run.record.saved[row] + k, d);
        if (has_label && row >= 0) run.record.mixed[row][y] = context[member.first_label() + lane];
        if (!Member::has_units() && row >= 0 && lane < member.rest.count)
            run.record.mixed[row][pass.labels() + member.rest.first + lane] = context[member.first_rest() + lane];
    }
}
