// A bidirectional GRU over all its steps: a block for each direction of each sequence.
#include <recurrent.cuh>

struct BiGruArgs {
    View gates, states, saved;
    Recurrent recurrent[2];
    const int* offsets;
    Scratch scratch;
};

KERNEL(bigru, THREADS, BiGruArgs) {
    const int sequence = block_index() / 2, backward = block_index() % 2;
    const int start = args.offsets[sequence], end = args.offsets[sequence + 1];
    const int d = args.states.cols / 2;
    float* scratch = args.scratch.start();
    float* state = take(scratch, d);
    float* product = take(scratch, 3 * d);

    clear_state(state, d);
    for (int step = 0; step < end - start; ++step) {
        const int row = backward ? end - 1 - step : start + step;
        const float* gates = args.gates[row] + backward * 3 * d;
        float* saved = args.saved.given() ? args.saved[row] + backward * GRU_SAVED * d : nullptr;
        recurrent_product(args.recurrent[backward], state, product);
        for (int k = thread_index(); k < d; k += THREADS) {
            const float next = gru_unit(k, d, [&](int column) { return gates[column]; }, product, state[k], saved);
            state[k] = next;
            args.states[row][backward * d + k] = next;
        }
        barrier();
    }
}
