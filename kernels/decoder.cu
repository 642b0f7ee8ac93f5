// A label decoder over all its steps, greedy or with a beam: a block for each sequence.
#include <recurrent.cuh>

struct Sweep {
    View gates, label_gates;
    Recurrent recurrent;
    // Given only under attention.
    View keys, vector, values;
    const int* offsets;
    int backward, longest;
};

struct Choice {
    View base, weight, prior, transitions;
};

namespace decoding {

constexpr unsigned CHOOSE = 0xffffffffu;

// A block's sequence, and the scratch memory of one step.
struct Walk {
    int start, length, d, labels;
    float *product, *scores, *alpha, *context, *logits;

    DEVICE Walk(const Sweep& sweep, float*& scratch) {
        start = sweep.offsets[block_index()];
        length = sweep.offsets[block_index() + 1] - start;
        d = sweep.gates.cols / 3;
        labels = sweep.label_gates.rows - 1;
        const int positions = sweep.keys.given() ? sweep.longest : 0;
        product = take(scratch, sweep.recurrent.weight.rows);
        scores = take(scratch, positions);
        alpha = take(scratch, positions);
        context = take(scratch, sweep.values.cols);
        logits = take(scratch, labels);
    }

    DEVICE int row(const Sweep& sweep, int step) const {
        return sweep.backward ? start + length - 1 - step : start + step;
    }
};

// softmax(x)[i] = exp(x[i] − highest) / total. Each warp finds both for itself, which saves a barrier.
struct Softmax {
    float highest, total;

    DEVICE Softmax(const float* x, int count) {
        highest = -infinity();
        for (int i = lane_index(); i < count; i += WARP) highest = fmaxf(highest, x[i]);
        highest = max_lanes(highest);
        total = 0.0f;
        for (int i = lane_index(); i < count; i += WARP) total += expf(x[i] - highest);
        total = sum_lanes(total);
    }
};

// Fills `alpha` and `context` from the query at the end of `product`.
DEVICE void attend(const Sweep& sweep, const Walk& walk) {
    const float* query = walk.product + 3 * walk.d;
    const auto share = [&](int j, int part) {
        const float* key = sweep.keys[walk.start + j];
        float sum = 0.0f;
        for (int k = part; k < walk.d; k += ROW_LANES) sum += sweep.vector[0][k] * tanhf(query[k] + key[k]);
        return sum;
    };
    reduce_rows(walk.length, share, [&](int j, float score) { walk.scores[j] = score; });
    barrier();

    const Softmax softmax(walk.scores, walk.length);
    for (int j = thread_index(); j < walk.length; j += THREADS)
        walk.alpha[j] = expf(walk.scores[j] - softmax.highest) / softmax.total;
    barrier();

    for (int c = thread_index(); c < sweep.values.cols; c += THREADS) {
        float sum = 0.0f;
        for (int j = 0; j < walk.length; ++j) sum += walk.alpha[j] * sweep.values[walk.start + j][c];
        walk.context[c] = sum;
    }
    barrier();
}

// One step from the state `before` to the state `after`, which may be the same memory.
DEVICE void advance(const Sweep& sweep, const Walk& walk, int row, int previous, const float* before, float* after,
                    float* saved) {
    recurrent_product(sweep.recurrent, before, walk.product);
    if (sweep.keys.given()) attend(sweep, walk);
    const auto gate = [&](int column) {
        const float sum = sweep.gates[row][column] + sweep.label_gates[previous][column];
        return sweep.keys.given() ? sum + walk.context[column] : sum;
    };
    for (int k = thread_index(); k < walk.d; k += THREADS)
        after[k] = gru_unit(k, walk.d, gate, walk.product, before[k], saved);
    barrier();
}

DEVICE void score_labels(const Sweep& sweep, const Choice& choice, const Walk& walk, int row, const float* state) {
    multiply(choice.weight, state, [&](int label, float sum) {
        const float mixed = sweep.keys.given() ? walk.context[3 * walk.d + label] : 0.0f;
        walk.logits[label] = choice.base[row][label] + sum + mixed;
    });
    barrier();
}

// Candidates rank by falling score, then by rising index. One whose score is NaN is not allowed, and has no rank.
struct Candidate {
    float score;
    int index;

    DEVICE bool beats(const Candidate& other) const {
        return score > other.score || (score == other.score && index < other.index);
    }
};

constexpr int NOBODY = 0x7fffffff;

// The score of `label` as a candidate. An allowed label stays a candidate even if the model's numbers are NaN.
DEVICE float candidate_score(const Choice& choice, int row, int previous, int label, float score) {
    const float transition = choice.transitions[previous][label];
    if (transition == -infinity()) return infinity() - infinity();
    if (choice.prior.given()) score += choice.prior[row][label];
    return fmaxf(score + transition, -infinity());
}

// The best of `count` candidates that rank below `above`, or NOBODY, in every lane of the warp.
template <class Score>
DEVICE Candidate best_below(Candidate above, int count, Score score) {
    Candidate best = {-infinity(), NOBODY};
    for (int index = lane_index(); index < count; index += WARP) {
        const Candidate next = {score(index), index};
        if (above.beats(next) && next.beats(best)) best = next;
    }
    UNROLL for (int mask = WARP / 2; mask > 0; mask /= 2) {
        const Candidate other = {shuffle_xor(best.score, mask), shuffle_xor(best.index, mask)};
        if (other.beats(best)) best = other;
    }
    return best;
}

DEVICE Candidate above_all() { return {infinity(), -1}; }

}  // namespace decoding

struct DecoderArgs {
    Sweep sweep;
    Choice choice;
    View states, mixed, saved;
    unsigned* labels;
    Scratch scratch;
};

KERNEL(decoder, THREADS, DecoderArgs) {
    using namespace decoding;
    const Sweep& sweep = args.sweep;
    float* scratch = args.scratch.start();
    const Walk walk(sweep, scratch);
    const int d = walk.d;
    float* state = take(scratch, d);

    clear_state(state, d);
    int previous = walk.labels;
    for (int step = 0; step < walk.length; ++step) {
        const int row = walk.row(sweep, step);
        unsigned label = args.labels[row];
        float* saved = args.saved.given() ? args.saved[row] : nullptr;
        advance(sweep, walk, row, previous, state, state, saved);

        for (int k = thread_index(); k < d; k += THREADS) args.states[row][k] = state[k];
        for (int c = thread_index(); c < args.mixed.cols; c += THREADS) args.mixed[row][c] = walk.context[3 * d + c];
        if (saved && sweep.keys.given()) {
            for (int k = thread_index(); k < d; k += THREADS) saved[GRU_SAVED * d + k] = walk.product[3 * d + k];
            for (int j = thread_index(); j < walk.length; j += THREADS) saved[(GRU_SAVED + 1) * d + j] = walk.alpha[j];
            // The next step starts by overwriting the query.
            barrier();
        }

        if (label == CHOOSE && args.choice.base.given()) {
            score_labels(sweep, args.choice, walk, row, state);
            const Candidate best = best_below(above_all(), walk.labels, [&](int next) {
                return candidate_score(args.choice, row, previous, next, walk.logits[next]);
            });
            label = best.index == NOBODY ? 0 : best.index;
            if (thread_index() == 0) args.labels[row] = label;
        }
        if (label >= static_cast<unsigned>(walk.labels)) trap();
        previous = label;
    }
}

struct BeamArgs {
    Sweep sweep;
    Choice choice;
    // [rows, width]: the candidates kept at each row, best first, each as hypothesis · labels + label.
    int* kept;
    unsigned* labels;
    Scratch scratch;
    int width;
};

KERNEL(decoder_beam, THREADS, BeamArgs) {
    using namespace decoding;
    const Sweep& sweep = args.sweep;
    float* scratch = args.scratch.start();
    const Walk walk(sweep, scratch);
    const int labels = walk.labels, state_stride = (walk.d + 3) & ~3;
    float* states_before = take(scratch, args.width * state_stride);
    float* states_after = take(scratch, args.width * state_stride);
    float* candidates = take(scratch, args.width * labels);
    float* totals = take(scratch, args.width);
    const auto kept = [&](int step) { return args.kept + static_cast<long long>(walk.start + step) * args.width; };

    clear_state(states_before, walk.d);
    for (int step = 0; step < walk.length; ++step) {
        const int row = walk.row(sweep, step);
        int live = 0;
        for (; live < (step == 0 ? 1 : args.width); ++live) {
            const int origin = step == 0 ? 0 : kept(step - 1)[live];
            if (origin == NOBODY) break;
            const int previous = step == 0 ? labels : origin % labels;
            const float total = step == 0 ? 0.0f : totals[live];
            float* state = states_after + live * state_stride;
            advance(sweep, walk, row, previous, states_before + origin / labels * state_stride, state, nullptr);
            score_labels(sweep, args.choice, walk, row, state);
            const Softmax softmax(walk.logits, labels);
            for (int label = thread_index(); label < labels; label += THREADS) {
                const float score = total + (walk.logits[label] - softmax.highest - logf(softmax.total));
                candidates[live * labels + label] = candidate_score(args.choice, row, previous, label, score);
            }
        }
        barrier();

        if (warp_index() == 0) {
            Candidate last = above_all();
            for (int place = 0; place < args.width; ++place) {
                last = best_below(last, live * labels, [&](int index) { return candidates[index]; });
                if (lane_index() == 0) {
                    kept(step)[place] = place == 0 && last.index == NOBODY ? 0 : last.index;
                    totals[place] = last.score;
                }
            }
        }
        float* const spare = states_before;
        states_before = states_after;
        states_after = spare;
        barrier();
    }

    if (thread_index() != 0) return;
    for (int step = walk.length - 1, place = 0; step >= 0; --step) {
        const int origin = kept(step)[place];
        args.labels[walk.row(sweep, step)] = origin % labels;
        place = origin / labels;
    }
}
