/* Prints the mean nanoseconds that eight stamps and their writing take, in frames of 1 ms,
 * for every 50 frames. */
#include "latencyd_stamps.h"

#include <stdio.h>

int main(void)
{
    enum { FRAMES = 5000, BLOCK = 50 };
    uint64_t spent_ns = 0;
    for (uint32_t frame = 1000000; frame < 1000000 + FRAMES; frame++) {
        uint64_t start_ns = latencyd_now_ns();
        latencyd_stamp(frame, "input_sample");
        latencyd_stamp(frame, "sim_start");
        latencyd_stamp(frame, "sim_end");
        latencyd_stamp(frame, "submit_start");
        latencyd_stamp(frame, "submit_end");
        latencyd_stamp_serial(frame, frame);
        latencyd_stamp(frame, "present_end");
        latencyd_stamp(frame, "gpu_done");
        latencyd_end_frame();
        spent_ns += latencyd_now_ns() - start_ns;
        if (frame % BLOCK == BLOCK - 1) {
            printf("%f\n", (double)spent_ns / BLOCK);
            spent_ns = 0;
        }
        while (latencyd_now_ns() < start_ns + 1000000) {
        }
    }
    return 0;
}
