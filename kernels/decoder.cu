// A label decoder over all its steps. A block's slots hold sequences, or under a beam one sequence's hypotheses.
#include <decoder.cuh>

namespace recurrence {

// A block's memory, and the parts of a step.
struct Decoder {
    const DecoderPass& pass;
    const Choice& choice;
    const Record& record;
    const BlockBatch& block;
    BlockWeight weight;
    Vectors states, product, alpha, logits, context;
    float* vector;

    DEVICE Decoder(const DecoderPass& given, const Choice& means, const Record& out, const BlockBatch& slots,
                   float*& scratch)
        : pass(given),
          choice(means),
          record(out),
          block(slots),
          weight(pass.weight, pass.weight.pieces, scratch),
          states(weight.take_operand(scratch, block.slots)),
          product(weight.take_product(scratch, block.slots)),
          alpha(scratch, block.slots, pass.positions()),
          logits(BlockWeight(choice.weight).take_product(scratch, block.slots)),
          context(scratch, block.slots, whole_quads(pass.values.cols)),
          vector(take(scratch, pass.vector.cols)) {
        for (int k = thread_index(); k < whole_quads(pass.vector.cols); k += BLOCK)
            vector[k] = k < pass.vector.cols ? pass.vector[0][k] : 0.0f;
        clear(states.data, logits.data);
    }

    DEVICE const float* query(int slot) const { return product[slot] + 3 * pass.weight.spacing; }

    // Fills `alpha` and `context`.
    DEVICE void attend(int step) const {
        const int d = pass.units();
        reduce_rows(block, step, pass.keys, alpha, [&](int slot, int k, float4 key) {
            return score_terms(load4(vector + k), load4(query(slot) + k), key);
        });
        warp_for_each_slot(block, step, [&](int slot, int row) {
            const Softmax softmax(alpha[slot], block.lengths[slot]);
            ROLLED for (int j = lane_index(); j < block.lengths[slot]; j += WARP) {
                const float share = expf(alpha[slot][j] - softmax.highest) * quick_reciprocal(softmax.total);
                alpha[slot][j] = share;
                if (record.saved.given()) record.saved[row][(GRU_SAVED + 1) * d + j] = share;
            }
        });
        block.for_each_unit(context.stride / 4, step, [&](const Unit& unit) {
            constexpr int AHEAD = 8;
            const int length = block.lengths[unit.slot];
            const float* from = pass.values[block.starts[unit.slot]] + 4 * unit.k;
            float4 sum = {};
            ROLLED for (int j = 0; j < length; j += AHEAD) {
                float4 rows[AHEAD];
                UNROLL for (int i = 0; i < AHEAD; ++i, from += pass.values.stride)
                    rows[i] = j + i < length ? load4(from) : float4{};
                const float* shares = alpha[unit.slot] + j;
                UNROLL for (int i = 0; i < AHEAD; ++i) {
                    const float4 v = rows[i];
                    const float share = shares[i];
                    sum = {sum.x + share * v.x, sum.y + share * v.y, sum.z + share * v.z, sum.w + share * v.w};
                }
            }
            store4(context[unit.slot] + 4 * unit.k, sum);
        });
    }

    // Moves every slot's state on by a step, after the labels `previous`.
    DEVICE void advance(int step, const int* previous) const {
        const int d = pass.units();
        struct Inputs {
            Gates<3> gates, label_gates;
        };
        const auto fetch = [&](const Unit& unit) {
            const int label = step == 0 ? pass.labels() : previous[unit.slot];
            return Inputs{Gates<3>::load(pass.gates[unit.row] + unit.k, d),
                          Gates<3>::load(pass.label_gates[label] + unit.k, d)};
        };
        const auto prepare = [&] {
            if (step > 0) weight.multiply<BUNDLE>(states, product, block.slots);
            if (!pass.attends()) return;
            barrier();
            attend(step);
        };
        block.advance(d, step, fetch, prepare, [&](const Unit& unit, const Inputs& inputs) {
            const Gates<3> bias = Gates<3>::load(pass.bias[0] + unit.k, d);
            Gates<3> gates = inputs.gates + inputs.label_gates;
            float* saved = record.saved.given() ? record.saved[unit.row] + unit.k : nullptr;
            if (pass.attends()) {
                gates = gates + Gates<3>::load(context[unit.slot] + unit.k, d);
                if (saved) saved[GRU_SAVED * d] = query(unit.slot)[unit.k];
            }
            const Gates<3> recurrent = Gates<3>::load(product[unit.slot] + unit.k, pass.weight.spacing);
            const float next = gru_unit(gates, recurrent + bias, states[unit.slot][unit.k], saved, d);
            states[unit.slot][unit.k] = next;
            if (record.states.given()) record.states[unit.row][unit.k] = next;
        });
        block.for_each_unit(record.mixed.cols, step, [&](const Unit& unit) {
            record.mixed[unit.row][unit.k] = context[unit.slot][3 * d + unit.k];
        });
    }

    // Leaves `finish(unit, logit)` in `logits` for each label of each slot.
    template <class Finish>
    DEVICE void score_labels(int step, Finish finish) const {
        BlockWeight(choice.weight).multiply<1>(states, logits, block.slots);
        barrier();
        block.for_each_unit(pass.labels(), step, [&](const Unit& unit) {
            const float mixed = pass.attends() ? context[unit.slot][3 * pass.units() + unit.k] : 0.0f;
            float& logit = logits[unit.slot][unit.k];
            logit = finish(unit, choice.base[unit.row][unit.k] + logit + mixed);
        });
        barrier();
    }
};

// The best of `count` candidates that rank below `above`, or NOBODY, in every lane of the warp.
DEVICE Candidate best_below(Candidate above, const float* scores, int count) {
    Candidate best = {-infinity(), NOBODY};
    ROLLED for (int index = lane_index(); index < count; index += WARP) {
        const Candidate next = {scores[index], index};
        if (above.beats(next) && next.beats(best)) best = next;
    }
    return best_of_lanes(best);
}

DEVICE Candidate above_all() { return {infinity(), -1}; }

}  // namespace recurrence

struct DecoderArgs {
    recurrence::Runs<recurrence::DecoderRun> runs;
    Scratch scratch;
};

struct BeamArgs {
    recurrence::DecoderRun run;
    // [rows, slots]: the candidates kept at each row, best first, each as hypothesis · labels + label.
    int* kept;
    Scratch scratch;
};

KERNEL(decoder, recurrence::BLOCK, DecoderArgs) {
    using namespace recurrence;
    const DecoderRun& run = args.runs.of(block_index());
    const DecoderPass& pass = run.pass;
    float* scratch = args.scratch.start();
    const auto sequence = [&](int slot) { return pass.batch.sequence(block_index() / args.runs.count, slot); };
    const BlockBatch block(pass.batch, pass.backward, scratch, sequence);
    // The slots' labels at the even steps, then at the odd ones.
    int* const both = take_ints(scratch, 2 * block.slots);
    const auto labels_at = [&](int step) { return both + (opaque(step) & 1) * block.slots; };
    const Decoder decoder(pass, run.choice, run.record, block, scratch);

    for (int step = 0; step < block.steps; ++step) {
        if (const int slot = BLOCK - 1 - opaque(thread_index()); slot < block.slots) {
            const int row = block.row(slot, step), label = row < 0 ? 0 : run.labels[row];
            labels_at(step)[slot] = run.checked(label);
        }
        decoder.advance(step, labels_at(step + 1));

        int *labels = labels_at(step), *previous = labels_at(step + 1);
        bool chooses = false;
        ROLLED for (int slot = 0; slot < block.slots; ++slot) chooses |= labels[slot] == CHOOSE;
        if (!chooses) continue;
        decoder.score_labels(step, [&](const Unit& unit, float logit) {
            return run.choice.bonus(unit.row, step == 0 ? pass.labels() : previous[unit.slot], unit.k).rank(logit);
        });
        warp_for_each_slot(block, step, [&](int slot, int row) {
            const int best = best_below(above_all(), decoder.logits[slot], pass.labels()).index;
            if (lane_index() == 0 && labels[slot] == CHOOSE)
                run.labels[row] = labels[slot] = best == NOBODY ? 0 : best;
        });
    }
}

KERNEL(decoder_beam, recurrence::BLOCK, BeamArgs) {
    using namespace recurrence;
    const DecoderPass& pass = args.run.pass;
    const int width = pass.batch.slots, labels = pass.labels(), d = pass.units();
    float* scratch = args.scratch.start();
    // A slot with no hypothesis has no length. At first only one has.
    const auto sequence = [&](int slot) { return slot == 0 ? block_index() : pass.batch.count; };
    const BlockBatch block(pass.batch, pass.backward, scratch, sequence);
    int *previous = take_ints(scratch, width), *parents = take_ints(scratch, width);
    float* totals = take(scratch, width);
    const Vectors candidates(scratch, width, labels), inherited(scratch, width, d);
    const Decoder decoder(pass, args.run.choice, args.run.record, block, scratch);
    const int start = pass.batch.offsets[block_index()], length = block.steps;
    const auto kept = [&](int step) { return args.kept + static_cast<long long>(start + step) * width; };

    for (int step = 0; step < length; ++step) {
        decoder.advance(step, previous);
        decoder.score_labels(step, [](const Unit&, float logit) { return logit; });
        int live = 0;
        while (live < width && block.lengths[live] > 0) ++live;
        warp_for_each_slot(block, step, [&](int slot, int row) {
            const Softmax softmax(decoder.logits[slot], labels);
            const int before = step == 0 ? labels : previous[slot];
            const float total = step == 0 ? 0.0f : totals[slot];
            ROLLED for (int label = lane_index(); label < labels; label += WARP) {
                const float score = total + (decoder.logits[slot][label] - softmax.highest - logf(softmax.total));
                candidates[slot][label] = args.run.choice.bonus(row, before, label).rank(score);
            }
        });

        Candidate last = above_all();
        for (int place = 0; place < width && warp_index() == 0; ++place) {
            last = best_below(last, candidates.data, live * labels);
            if (lane_index() != 0) continue;
            const int origin = last.index == NOBODY ? 0 : last.index;
            kept(step)[place] = origin;
            parents[place] = origin / labels, previous[place] = origin % labels, totals[place] = last.score;
            block.starts[place] = start, block.lengths[place] = last.index == NOBODY && place > 0 ? 0 : length;
        }
        barrier();
        block.for_each_unit(d, step, [&](const Unit& unit) {
            inherited[unit.slot][unit.k] = decoder.states[parents[unit.slot]][unit.k];
        });
        barrier();
        block.for_each_unit(d, step, [&](const Unit& unit) {
            decoder.states[unit.slot][unit.k] = inherited[unit.slot][unit.k];
        });
        barrier();
    }

    if (thread_index() != 0) return;
    for (int step = length - 1, place = 0; step >= 0; --step) {
        const int origin = kept(step)[place];
        args.run.labels[block.row(0, step)] = origin % labels;
        place = origin / labels;
    }
}
