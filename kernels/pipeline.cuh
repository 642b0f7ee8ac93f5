// A ring of stages that some warps fill and others empty, kept in step by Hopper's barriers in shared memory.
#pragma once

#include <hardware.cuh>

#ifdef HAS_WGMMA
// Waits for the phase of this parity to end. On a new barrier, the phase of parity 1 counts as ended.
//
// After some seconds it traps, so a mistake fails the launch and cannot hang the card. No attempt counts for more than
// a millisecond, since the clock runs on while another process has the card.
DEVICE void wait_for_phase(Barrier* barrier, int parity) {
    constexpr unsigned MOST_CYCLES = 0xf0000000u, MOST_FOR_ATTEMPT = 1u << 20;
    if (try_wait(barrier, parity)) return;
    for (unsigned waited = 0, then = cycles(); !try_wait(barrier, parity);) {
        const unsigned now = cycles();
        waited += now - then < MOST_FOR_ATTEMPT ? now - then + 1 : MOST_FOR_ATTEMPT;
        then = now;
        if (waited > MOST_CYCLES) trap();
    }
}
#endif

// A stage, and the parity of the lap.
template <int STAGES>
struct RingPlace {
    int stage = 0, parity = 0;

    DEVICE void advance() {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }

    DEVICE void advance(int steps) {
        const unsigned ahead = stage + steps;
        stage = ahead % STAGES, parity ^= ahead / STAGES & 1;
    }
};
