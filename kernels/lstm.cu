// An LSTM of one or two sides over all its steps, and its backward pass.
#include <recurrent.cuh>

struct LstmArgs {
    recurrence::Batch batch;
    recurrence::Packed weights[2];
    // Going back, `states` holds their gradients.
    View gates, states, saved;
    Scratch scratch;
    Dropout dropout;
    // A bit for each side that runs backward.
    int sides, backward;

    DEVICE float mask(const recurrence::Walker& walker, const recurrence::Unit& unit, int d) const {
        const unsigned sequence = batch.sequence(walker.index, unit.slot);
        return dropout.factor((sequence * sides + walker.side) * d + unit.k);
    }
};

KERNEL(lstm, recurrence::BLOCK, LstmArgs) {
    using namespace recurrence;
    const Walker walker(args.batch, args.weights, args.sides, args.backward, args.scratch.start());
    const int d = args.states.cols / args.sides, side = walker.side;
    const auto gates = [&](const Unit& unit) { return args.gates[unit.row] + side * 4 * d + unit.k; };
    const auto fetch = [&](const Unit& unit) { return Gates<4>::load(gates(unit), d); };
    walker.walk<BUNDLE>(d, fetch, [&](const Unit& unit, const Gates<4>& inputs) {
        const Gates<4> a = inputs + Gates<4>::load(walker.product[unit.slot] + unit.k, walker.spacing());
        const float i = quick_sigmoid(a.of[0]), f = quick_sigmoid(a.of[1]);
        const float g = quick_tanh(a.of[2]), o = quick_sigmoid(a.of[3]);
        float &masked = walker.operand[unit.slot][unit.k], &cell = walker.carried[unit.slot][unit.k];
        if (args.saved.given()) Gates<2>{{masked, cell}}.store(args.saved[unit.row] + side * 2 * d + unit.k, d);
        const float next_cell = f * cell + i * g, state = o * quick_tanh(next_cell);
        cell = next_cell;
        masked = state * args.mask(walker, unit, d);
        Gates<4>{{i, f, g, o}}.store(gates(unit), d);
        args.states[unit.row][side * d + unit.k] = state;
    });
}

KERNEL(lstm_backward, recurrence::BLOCK, LstmArgs) {
    using namespace recurrence;
    const Walker walker(args.batch, args.weights, args.sides, ~args.backward, args.scratch.start());
    const int d = args.states.cols / args.sides, side = walker.side;
    struct Lesson {
        Gates<4> gates;
        float cell_before, d_state;
    };
    const auto gates = [&](const Unit& unit) { return args.gates[unit.row] + side * 4 * d + unit.k; };
    const auto fetch = [&](const Unit& unit) {
        return Lesson{Gates<4>::load(gates(unit), d), args.saved[unit.row][(2 * side + 1) * d + unit.k],
                      args.states[unit.row][side * d + unit.k]};
    };
    walker.walk<1>(d, fetch, [&](const Unit& unit, const Lesson& lesson) {
        const float i = lesson.gates.of[0], f = lesson.gates.of[1], g = lesson.gates.of[2], o = lesson.gates.of[3];
        const float d_masked = walker.product[unit.slot][unit.k];
        const float d_state = lesson.d_state + d_masked * args.mask(walker, unit, d);
        const float squashed = quick_tanh(f * lesson.cell_before + i * g);
        float& d_cell = walker.carried[unit.slot][unit.k];
        const float d_new = d_cell + d_state * o * (1.0f - squashed * squashed);
        const Gates<4> d_gates = {{d_new * g * i * (1.0f - i), d_new * lesson.cell_before * f * (1.0f - f),
                                   d_new * i * (1.0f - g * g), d_state * squashed * o * (1.0f - o)}};
        d_cell = d_new * f;
        d_gates.store(walker.operand[unit.slot] + unit.k, walker.spacing());
        d_gates.store(gates(unit), d);
    });
}
